"""Two ranks on two cores against one rank held to one: `python -m tests.benchmarks.ranks [bench's options]`."""

import sys

from tests.benchmarks.programs import HONE, figures, show

bench = [HONE, "bench", "--json", *sys.argv[1:]]
one = figures(["taskset", "-c", "0", *bench], OPENBLAS_NUM_THREADS="1")
two = figures([*bench, "--ranks", "2"])
show("One rank on one core", one)
show(f"Two ranks, {one['seconds_per_step'] / two['seconds_per_step']:.2f}x", two)

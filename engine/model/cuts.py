"""Cutting a row of things into runs, at the least cost."""

from collections.abc import Callable

import numpy as np


def cheapest_runs(count: int, costs: Callable[[int], np.ndarray]) -> list[slice]:
    """`costs(last)` prices every run that ends with that item, by where it starts."""
    best, starts = np.zeros(count + 1), []
    for last in range(count):
        options = best[: last + 1] + costs(last)
        starts.append(int(options.argmin()))
        best[last + 1] = options[starts[-1]]
    runs = []
    while count:
        runs.append(slice(starts[count - 1], count))
        count = runs[-1].start
    return runs[::-1]

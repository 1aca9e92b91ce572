"""The work that a stored run's RL steps shared: `python -m tests.benchmarks.passes RUN`.

Counted as `hone bench` counts, for all blocks and no KL: each distinct token of a step goes forward once to be sampled,
and forward and back if its group teaches. Wrong guesses and recomputed tokens are not stored, and not counted.
"""

import sys
from collections import defaultdict
from contextlib import closing

from engine.chat.transcript import sequences
from engine.model.tree import prefix_keys
from engine.store.runs import Store
from engine.store.traces import Filter
from tests.benchmarks.programs import show

plain, sampled, trained = 0, defaultdict(set), defaultdict(set)
with closing(Store()) as store:
    for where, episode in store.traces.each(Filter(store.report(sys.argv[1]).id, "rl", "train")):
        for ids, _, _ in sequences(episode.turns):
            plain += 3 * (len(ids) - 1)
            sampled[where.step].update(keys := prefix_keys(ids[:-1]))
            trained[where.step].update(keys if where.advantage else ())
distinct, teaching = (sum(map(len, steps.values())) for steps in (sampled, trained))
show(
    "share of the plain path's passes",
    {"sharing alone": 3 * distinct / plain, "skipping ties too": (distinct + 2 * teaching) / plain},
)

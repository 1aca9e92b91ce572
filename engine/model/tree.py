"""Sequences merged into a tree, so that a token which they share is computed once."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

import mlx.core as mx
import numpy as np

from engine.model.attention import Sight
from engine.model.cuts import cheapest_runs

Ids = Sequence[int]

OVERFLOW = 6  # budgets that a tree may hold; recomputing saves no more memory than that


def extend_key(key: int, token: int) -> int:
    """Names a token together with everything before it. The empty prefix is 0."""
    return hash((key, token))


def prefix_keys(ids: Ids) -> list[int]:
    return list(accumulate(ids, extend_key, initial=0))[1:]


def shared_length(a: Ids, b: Ids) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def fill_trees(sequences: Sequence[tuple[int, ...]], budget: int) -> list[list[int]]:
    """Indices of sequences, neighbours together, in the sets that take the fewest passes.

    A cut makes shared tokens go forward and back again. A tree over `budget` tokens makes the excess go forward again.
    """
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    lengths = np.array([len(sequences[index]) for index in order])
    grown = np.cumsum(lengths - [0, *(shared_length(sequences[a], sequences[b]) for a, b in pairwise(order))])

    def costs(last: int) -> np.ndarray:
        sizes = (lengths + grown[last] - grown)[: last + 1]
        fits = sizes <= max(OVERFLOW * budget, 1.25 * lengths[last])
        return np.where(fits, 2 * sizes + np.maximum(sizes - budget, 0), np.inf)

    return [order[run] for run in cheapest_runs(len(order), costs)]


def even_runs(sequences: Sequence[Ids], count: int) -> list[slice]:
    """So many runs of neighbours, the largest as small as can be. A cut pays again for the tokens shared across it."""
    if count == 1:
        return [slice(None)]
    fresh = [len(b) - shared_length(a, b) for a, b in pairwise([(), *sequences])]

    def starts(most: int) -> list[int]:
        found, size = [0], 0
        for at, own in enumerate(fresh):
            if at and size + own > most:
                found.append(at)
            size = len(sequences[at]) if at == found[-1] else size + own
        return found

    cuts = starts(bisect_left(range(sum(fresh) + 1), True, key=lambda most: len(starts(most)) <= count))
    return [slice(*ends) for ends in pairwise(cuts + [len(sequences)] * (count + 1 - len(cuts)))]


class Tree:
    """Sorted sequences give nodes in depth-first order, which keeps each block's keys few."""

    def __init__(self, sequences: Sequence[Ids]) -> None:
        nodes: dict[int, int] = {}
        self.paths: list[np.ndarray] = []  # for each sequence, the node of each token
        tokens, ancestors = [], []
        for ids in sequences:
            known = len(nodes)
            path = np.array([nodes.setdefault(key, len(nodes)) for key in prefix_keys(ids)])
            for position in np.flatnonzero(path >= known).tolist():
                tokens.append(ids[position])
                ancestors.append(path[: position + 1])
            self.paths.append(path)
        self.keys = list(nodes)
        self.tokens = mx.array(tokens)
        self.positions = mx.array([len(path) - 1 for path in ancestors])
        self.attention = Sight(ancestors).attention

"""The sampler's key-value cache: a trunk that everyone shares, and one lane for each group of episodes.

A lane holds a tree. Its tokens sit in order of arrival, and each query sees only its own ancestors.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from engine.model.attention import HIDDEN, Part, attend
from engine.model.cuts import cheapest_runs
from engine.model.kernels import ON_GPU

GROWTH = 64  # lanes grow in steps, which keeps shapes few
SPAN_COST = 512 if ON_GPU else 12  # what one more span costs, in queries of padding


@dataclass
class Feed:
    """One token to compute. Slots count through the trunk, then on into the token's lane."""

    token: int
    key: int
    path: np.ndarray  # the slots of its ancestors, then its own


@dataclass
class Span:
    """Neighbouring lanes that attend as one padded batch."""

    lanes: slice
    queries: mx.array  # [lanes, width] indices into the pass
    real: mx.array  # which of those are not padding
    trunk_bias: mx.array
    bias: mx.array


class Lanes:
    def __init__(self, count: int, trunk: "Lanes | None" = None) -> None:
        self.count, self.trunk = count, trunk
        self.trunk_slots = trunk.slots[0] if trunk else {}
        self.slots: list[dict[int, int]] = [{} for _ in range(count)]  # prefix key to slot
        self.cache: dict[int, list[mx.array]] = {}  # block to keys and values, [heads, lanes, capacity, dim]

    def find(self, lane: int, key: int) -> int | None:
        return self.slots[lane].get(key, self.trunk_slots.get(key))

    def claim(self, lane: int, key: int) -> int:
        return self.slots[lane].setdefault(key, len(self.trunk_slots) + len(self.slots[lane]))

    def tidy(self, freed: Iterable[int], _: Iterable[np.ndarray]) -> None:
        for lane in freed:
            self.slots[lane].clear()

    def begin(self, feeds: list[list[Feed]]) -> None:
        """Lay out a pass, whose tokens come lane by lane."""
        offset = len(self.trunk_slots)
        self._lane = mx.array([lane for lane, own in enumerate(feeds) for _ in own])
        self._slot = mx.array([int(feed.path[-1]) - offset for own in feeds for feed in own])
        self._capacity = -(-max(map(len, self.slots)) // GROWTH) * GROWTH
        starts = np.cumsum([0, *map(len, feeds)])
        self._spans = []
        for lanes in _neighbours([len(own) for own in feeds]):
            counts = np.diff(starts)[lanes, None]
            columns = np.arange(counts.max())
            real = columns < counts
            bias = np.full((*real.shape, offset + max(map(len, self.slots[lanes]))), HIDDEN, np.float32)
            for lane, own in enumerate(feeds[lanes]):
                for column, feed in enumerate(own):
                    bias[lane, column, feed.path] = 0
            queries = np.where(real, starts[lanes, None] + columns, 0)
            arrays = (queries, np.flatnonzero(real), bias[..., :offset], bias[..., offset:])
            self._spans.append(Span(lanes, *map(mx.array, arrays)))

    def attention(self, block: int, queries: mx.array, keys: mx.array, values: mx.array) -> tuple[mx.array, None]:
        count, heads, dim = keys.shape
        cache = self._write(block, keys, values)
        queries = queries.reshape(count, heads, -1, dim)
        mixed = []
        for span in self._spans:
            used = span.bias.shape[-1]
            parts = [Part(cache[0][:, span.lanes, :used], cache[1][:, span.lanes, :used], span.bias)]
            if self.trunk:
                shared_keys, shared_values = (a[:, :, : len(self.trunk_slots)] for a in self.trunk.cache[block])
                parts.append(Part(shared_keys, shared_values, span.trunk_bias))
            padded = attend(queries[span.queries].transpose(2, 0, 3, 1, 4), parts).mixed.transpose(1, 3, 0, 2, 4)
            mixed.append(padded.flatten(0, 1)[span.real])
        return mx.concatenate(mixed), None

    def _write(self, block: int, keys: mx.array, values: mx.array) -> list[mx.array]:
        _, heads, dim = keys.shape
        if block not in self.cache:
            self.cache[block] = [mx.zeros((heads, len(self.slots), self._capacity, dim), keys.dtype) for _ in "kv"]
        cache = self.cache[block]
        for which, new in enumerate((keys, values)):
            if (missing := self._capacity - cache[which].shape[2]) > 0:
                cache[which] = mx.pad(cache[which], [(0, 0), (0, 0), (0, missing), (0, 0)])
            cache[which][:, self._lane, self._slot] = new.swapaxes(0, 1)
        return cache


def _neighbours(counts: list[int]) -> list[slice]:
    """The spans that cover the busy lanes at the least cost, each padded to its widest lane."""
    busy = np.flatnonzero(counts)
    widths = np.array(counts)[busy]

    def costs(last: int) -> np.ndarray:
        return SPAN_COST + np.maximum.accumulate(widths[last::-1])[::-1] * (busy[last] + 1 - busy[: last + 1])

    return [slice(int(busy[run.start]), int(busy[run.stop - 1]) + 1) for run in cheapest_runs(len(busy), costs)]

"""The server's key-value cache: every request's tokens in one table, kept after the request has gone.

A token is named by everything before it, so any prefix that was computed once is found again, whoever asks.
"""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice

import mlx.core as mx
import numpy as np

from engine.model.attention import Sight
from engine.model.lanes import Feed

GROWTH = 1024  # tokens


class Pool:
    count = 1  # to the sampler, it is one lane

    def __init__(self, size: int) -> None:
        self.size = size  # tokens kept; more only if the requests under way have needed more
        self.slots: OrderedDict[int, int] = OrderedDict()  # prefix key to slot, least recently used first
        self._free: list[int] = []
        self.cache: dict[int, list[mx.array]] = {}  # block to keys and values, [slots, heads, dim]

    def find(self, _: int, key: int) -> int | None:
        if key in self.slots:
            self.slots.move_to_end(key)
        return self.slots.get(key)

    def claim(self, lane: int, key: int) -> int:
        if self.find(lane, key) is None:
            self.slots[key] = self._free.pop() if self._free else len(self.slots)
        return self.slots[key]

    def tidy(self, _: Iterable[int], paths: Iterable[np.ndarray]) -> None:
        """Forgets the oldest tokens that nobody is using. Those after them stay valid, since their names still hold."""
        if len(self.slots) > self.size:
            used = {slot for path in paths for slot in path.tolist()}
            self.size = max(self.size, int(1.25 * len(used)))
            idle = (key for key, slot in self.slots.items() if slot not in used)
            for key in list(islice(idle, max(len(self.slots) - int(0.9 * self.size), 0))):
                self._free.append(self.slots.pop(key))

    def begin(self, feeds: list[list[Feed]]) -> None:
        paths = [feed.path for feed in feeds[0]]
        self._sight, self._new = Sight(paths), mx.array([int(path[-1]) for path in paths])

    def attention(self, block: int, queries: mx.array, keys: mx.array, values: mx.array) -> tuple[mx.array, None]:
        cache = self.cache.setdefault(block, [keys[:0], values[:0]])
        capacity = -(-(len(self.slots) + len(self._free)) // GROWTH) * GROWTH
        for which, new in enumerate((keys, values)):
            if (missing := capacity - len(cache[which])) > 0:
                cache[which] = mx.pad(cache[which], [(0, missing), (0, 0), (0, 0)])
            cache[which][self._new] = new
        return self._sight.attention(block, queries, *cache)[0], None

"""What the frozen blocks made of each token. No update changes it, so it is computed once."""

import mlx.core as mx
import numpy as np

from engine.model.network import Network
from engine.model.tree import Tree

LIMIT_BYTES = 512 * 2**20


class FrozenStates:
    def __init__(self, depth: int) -> None:
        self.depth = depth  # blocks below the first trainable one
        self._states: dict[int, np.ndarray] = {}

    def keep(self, keys: list[int], states: mx.array) -> None:
        if len(self._states) * states.shape[1] * 4 < LIMIT_BYTES:
            self._states.update(zip(keys, np.array(states.astype(mx.float32)), strict=True))

    def below(self, network: Network, tree: Tree) -> mx.array:
        """The input to the first trainable block, for each of the tree's tokens."""
        embedded = network.embed(tree.tokens)
        if not self.depth:
            return embedded
        if all(key in self._states for key in tree.keys):
            return mx.array(np.stack([self._states[key] for key in tree.keys])).astype(embedded.dtype)
        states = network.blocks(embedded, tree.positions, tree.attention, range(self.depth))
        self.keep(tree.keys, states)
        return states

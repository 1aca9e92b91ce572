"""An adapter in training: gradients gathered batch by batch, Adam, and a checkpoint of both."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import mlx.core as mx
import mlx.optimizers as optim
import numpy as np

from engine.config import RlConfig
from engine.errors import Diverged
from engine.files import atomic
from engine.model.adapter import Adapter, Weights, load_arrays, packed
from engine.model.frozen import FrozenStates
from engine.model.gradient import plain_gradient, tree_gradient
from engine.model.loss import STATS, Example
from engine.model.network import Network
from engine.model.tree import fill_trees

MAX_GRAD_NORM = 1.0


class Learner:
    def __init__(self, network: Network, adapter: Adapter, batch_tokens: int, rl: RlConfig | None = None) -> None:
        self.network, self.adapter, self.batch_tokens, self.rl = network, adapter, batch_tokens, rl
        self.reference = adapter if rl and rl.kl else None  # where RL began, on the same base weights
        self.frozen = FrozenStates(network.depth - adapter.layers)
        # Without bias correction, MLX's first updates are several times the learning rate.
        self.optimizer = optim.Adam(0.0, betas=[0.9, 0.99], bias_correction=True)
        self.optimizer.init({"flat": _flat(adapter.weights)})

    def no_gradient(self) -> mx.array:
        """For a rank that got no examples."""
        return mx.zeros(sum(weight.size for weight in self.adapter.weights.values()))

    def gradient(self, examples: Sequence[Example], tokens: int = 0) -> Iterator[tuple[mx.array, dict[str, float]]]:
        """Running totals after each batch, so that the model thread can do other work in between.

        `tokens` carry loss in the whole update, if these examples are only a share of it.
        """
        total = mx.array(0.0)
        sums = np.zeros(1 + len(STATS))
        tokens = tokens or sum(len(example.targets) for example in examples)
        if self.network.fast:
            budget = int(self.batch_tokens * self.network.room)
            batches = ([examples[i] for i in batch] for batch in fill_trees([one.ids for one in examples], budget))
            work = (
                tree_gradient(self.network, self.adapter, batch, self.rl, self.reference, self.frozen, budget)
                for batch in batches
            )
        else:
            work = (plain_gradient(self.network, self.adapter, one, self.rl, self.reference) for one in examples)
        for loss, stats, gradient in work:
            total = total + _flat(gradient)
            mx.eval(total, loss, stats)
            sums += [float(loss), *np.array(stats) / tokens]
            yield total, dict(zip(("loss", *STATS) if self.rl else ("loss",), sums.tolist(), strict=False))

    def apply(self, gradient: mx.array, learning_rate: float) -> float:
        """One update. Returns the gradient's norm."""
        clipped, norm = optim.clip_grad_norm({"flat": gradient}, MAX_GRAD_NORM)
        if not math.isfinite(float(norm)):
            raise Diverged("its gradient is no longer a number; try a lower learning rate")
        self.optimizer.learning_rate = learning_rate
        flat = self.optimizer.apply_gradients(clipped, {"flat": _flat(self.adapter.weights)})["flat"]
        self.adapter = replace(self.adapter, weights=_shaped(flat, self.adapter.weights))
        mx.eval(self.adapter.weights, self.optimizer.state)
        return float(norm)

    def forget_frozen(self) -> None:
        self.frozen = FrozenStates(self.frozen.depth)

    def snapshot(self) -> Weights:
        """Adapter and optimiser as they are now. Updates make new arrays, so this copies nothing."""
        state = self.optimizer.state
        return {**self.adapter.weights, **state["flat"], "step": state["step"]}

    def restore(self, path: Path) -> str | None:
        """The position that was saved with it. If the file is damaged, nothing changes."""
        try:
            arrays, metadata = load_arrays(path)
            weights, position = {name: arrays[name] for name in self.adapter.weights}, metadata["position"]
            self.optimizer.state.update(step=arrays["step"], flat={moment: arrays[moment] for moment in "mv"})
        except (ValueError, RuntimeError, KeyError):
            return None
        self.adapter = replace(self.adapter, weights=weights)
        return position


def _flat(weights: Weights) -> mx.array:
    """As one vector: Adam is then a dozen operations, not a dozen for each of several hundred matrices."""
    return mx.concatenate([weights[name].flatten() for name in sorted(weights)])


def _shaped(flat: mx.array, like: Weights) -> Weights:
    names = sorted(like)
    pieces = mx.split(flat, list(accumulate(like[name].size for name in names[:-1])))
    return {name: piece.reshape(like[name].shape) for name, piece in zip(names, pieces, strict=True)}


def save_checkpoint(path: Path, snapshot: Weights, position: str) -> None:
    """One file, so that the weights and the position can never disagree."""
    with atomic(path) as file:
        file.write(packed(snapshot, position=position))

"""The output head's share of a gradient: only where a token carries loss, and a chunk of positions at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import mlx.core as mx
import numpy as np

from engine.config import RlConfig
from engine.model.kernels import exp_below, pull, row_max
from engine.model.loss import Example, Targets, columns_of, token_losses
from engine.model.network import Network

HEAD_LOGITS = 8_000_000  # logits held at once: 32 MB in float32, whatever the vocabulary


@dataclass(frozen=True)
class Chunk:
    """Some of the tree's positions, and the trained tokens that they predict."""

    positions: slice
    rows: mx.array  # for each token, its position within the chunk
    tokens: mx.array
    targets: Targets


def chunks_of(rows: np.ndarray, examples: Sequence[Example], vocabulary: int) -> Iterator[Chunk]:
    columns, count = columns_of(examples), int(rows.max()) + 1
    size = -(-count // -(-count // max(HEAD_LOGITS // vocabulary, 32)))  # equal sizes: each chunk reads the whole head
    for start in range(0, count, size):
        mine = rows // size == start // size
        tokens, weight, advantage, old = (mx.array(column[mine]) for column in columns)
        targets = Targets(weight, advantage, old, None)
        yield Chunk(slice(start, start + size), mx.array(rows[mine] - start), tokens, targets)


class Head:
    """One chunk's softmax."""

    def __init__(self, network: Network, hidden: mx.array, chunk: Chunk, rl: RlConfig | None) -> None:
        self.chunk, self.rl, self.h = chunk, rl, hidden[chunk.positions]
        self.project = partial(network.logits, temperature=rl.temperature if rl else 1.0)
        self.logits = self.project(self.h)  # [positions, vocabulary]
        top = row_max(self.logits)
        self.weights = exp_below(self.logits, top)
        self.total = self.weights.sum(axis=-1)
        self.log_total = top[:, 0] + mx.log(self.total)
        self.logprobs = self.logits[chunk.rows, chunk.tokens] - top[chunk.rows, 0] - mx.log(self.total)[chunk.rows]

    def back(self) -> tuple[mx.array, mx.array, mx.array]:
        """The loss, its stats, and its slope for the hidden states."""
        chunk, rl = self.chunk, self.rl
        mean = (self.weights[:, None] @ self.logits[..., None])[:, 0, 0] / self.total
        losses = mx.value_and_grad(lambda logprobs, entropy: token_losses(logprobs, entropy, chunk.targets, rl), (0, 1))
        (loss, stats), (of_logprob, of_entropy) = losses(self.logprobs, (self.log_total - mean)[chunk.rows])

        def by_position(of_token: mx.array) -> mx.array:
            return (mx.zeros_like(self.total).at[chunk.rows].add(of_token) / -self.total)[:, None]

        # For a logit l with probability p: d log p(token) = [is token] - p, and d entropy = -p (l - mean logit).
        factor = by_position(of_logprob)
        if rl and rl.entropy:
            factor = factor + by_position(of_entropy) * (self.logits - mean[:, None])
        slope = (self.weights * factor).at[chunk.rows, chunk.tokens].add(of_logprob)
        return loss, stats, pull(self.project, self.h, slope)

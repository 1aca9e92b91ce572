"""From logits to tokens, for a request that carries its own randomness."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import mlx.core as mx
import numpy as np

from engine.episode import Finish
from engine.errors import Diverged
from engine.model.kernels import exp_below, row_max

BUCKET = 128


@dataclass(eq=False)
class Request:
    """One reply to sample. Its draws depend on its own generator, not on who else is in the batch."""

    ids: list[int]  # the whole sequence; sampled tokens are appended
    lane: int
    member: int  # which episode of the lane's group
    max_tokens: int
    random: np.random.Generator
    sampled: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    banned: int = -1  # a token that the next draw may not give
    finish: Finish | None = None

    def __post_init__(self) -> None:
        self._uniforms = 1 - self.random.random((max(self.max_tokens, 0), 2), np.float32)

    def uniforms(self, count: int) -> np.ndarray:
        """For the next so many positions: fixed in advance, however the passes fall."""
        return self._uniforms[len(self.sampled) : len(self.sampled) + count]

    def take(self, token: int, logprob: float, stops: Collection[int]) -> None:
        if not math.isfinite(logprob):
            raise Diverged("the model's output is no longer made of numbers; try a lower learning rate")
        self.banned = -1
        self.ids.append(token)
        self.sampled.append(token)
        self.logprobs.append(logprob)
        if token in stops:
            self.finish = "stop"
        elif len(self.sampled) >= self.max_tokens:
            self.finish = "length"


def draw(logits: mx.array, rows: list[int], wanted: list[tuple[Request, int]], greedy: bool) -> list[tuple[int, float]]:
    """A token and its log-probability for each of `rows`, which may repeat. One host read serves them all.

    `wanted` says whose they are: so many rows for each request, in order.
    """
    index = mx.array(rows)
    if greedy:
        tokens = logits.argmax(axis=-1)[index]
        logprobs = logits[index, tokens] * 0  # certain, unless the logits are not numbers
    else:
        top = row_max(logits)
        weights = exp_below(logits, top)
        # A bucket, then a token in it: one float32 running sum over the whole vocabulary would lose its tail.
        buckets = mx.pad(weights, [(0, 0), (0, -weights.shape[1] % BUCKET)]).reshape(len(weights), -1, BUCKET)
        totals = buckets.sum(axis=-1)[index]
        log_total = mx.log(totals.sum(axis=-1))
        uniform = mx.array(np.concatenate([request.uniforms(count) for request, count in wanted]))
        banned = [token for request, count in wanted for token in (request.banned, *[-1] * (count - 1))]

        def allowed(bucket: mx.array) -> mx.array:
            tokens = bucket[:, None] * BUCKET + mx.arange(BUCKET)
            return buckets[index, bucket] * (tokens != mx.array(banned)[:, None])

        if max(banned) >= 0:
            bucket = mx.maximum(mx.array(banned), 0) // BUCKET
            totals[mx.arange(len(rows)), bucket] = allowed(bucket).sum(axis=-1)
        bucket = _pick(totals, uniform[:, :1])
        tokens = bucket * BUCKET + _pick(allowed(bucket), uniform[:, 1:])
        logprobs = logits[index, tokens] - top[index, 0] - log_total
    mx.eval(tokens, logprobs)
    return list(zip(np.array(tokens).tolist(), np.array(logprobs).tolist(), strict=True))


def _pick(weights: mx.array, uniform: mx.array) -> mx.array:
    running = weights.cumsum(axis=-1)
    return (running < uniform * running[:, -1:]).sum(axis=-1)

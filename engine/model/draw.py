"""From logits to tokens, for a request that carries its own randomness."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import mlx.core as mx
import numpy as np

from engine.episode import Finish, Randomness
from engine.errors import Diverged
from engine.model.kernels import exp_below, row_max
from engine.model.rules import Rule

BUCKET = 128
FORBIDDEN = -1e9


@dataclass(eq=False)
class Request:
    """One reply to sample. Its draws depend on its own generator, not on who else is in the batch."""

    ids: list[int]  # the whole sequence; sampled tokens are appended
    lane: int
    member: int  # which episode of the lane's group
    max_tokens: int
    random: np.random.Generator
    randomness: Randomness = field(default_factory=Randomness)
    rule: Rule | None = None
    sampled: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    banned: int = -1  # a token that the next draw may not give
    finish: Finish | None = None
    abandoned: bool = False  # whoever asked has gone

    def __post_init__(self) -> None:
        self._uniforms = 1 - self.random.random((max(self.max_tokens, 0), 2), np.float32)

    def uniforms(self, count: int) -> np.ndarray:
        """For the next so many positions: fixed in advance, however the passes fall."""
        return self._uniforms[len(self.sampled) : len(self.sampled) + count]

    def take(self, token: int, logprob: float, stops: Collection[int]) -> None:
        if not math.isfinite(logprob):
            raise Diverged("the model's output is no longer made of numbers; try a lower learning rate")
        self.banned = -1
        self._append(token, logprob, stops)
        for forced in self.rule.take(token) if self.rule and not self.finish else ():
            if not self.finish:
                self._append(forced, 0.0, stops)

    def _append(self, token: int, logprob: float, stops: Collection[int]) -> None:
        self.ids.append(token)
        self.sampled.append(token)
        self.logprobs.append(logprob)
        if token in stops:
            self.finish = "stop"
        elif len(self.sampled) >= self.max_tokens:
            self.finish = "length"


def draw(logits: mx.array, rows: Sequence[int], wanted: list[tuple[Request, int]]) -> list[tuple[int, float]]:
    """A token and its log-probability for each of `rows`, which may repeat. One host read serves them all.

    `wanted` says whose they are: so many rows for each request, in order.
    """
    uniforms = np.concatenate([request.uniforms(count) for request, count in wanted])
    banned = np.array([token for request, count in wanted for token in (request.banned, *[-1] * (count - 1))])
    ways = [request.randomness for request, count in wanted for _ in range(count)]
    if any(request.rule for request, _ in wanted):
        anything = np.ones(logits.shape[1], bool)
        allowed = np.stack([r.rule.allowed(len(anything)) if r.rule else anything for r, n in wanted for _ in range(n)])
        logits, rows = mx.where(mx.array(allowed), logits[mx.array(list(rows))], FORBIDDEN), range(len(rows))
    drawn = []
    for way in dict.fromkeys(ways):
        own = np.flatnonzero([way == other for other in ways])
        used, index = np.unique(np.array(rows)[own], return_inverse=True)
        part = logits if len(used) == len(logits) else logits[mx.array(used)]
        drawn.append((own, *_draw(part, mx.array(index), mx.array(uniforms[own]), banned[own], way)))
    mx.eval([arrays for _, *arrays in drawn])
    places, tokens, logprobs = (np.concatenate([np.array(a) for a in column]) for column in zip(*drawn, strict=True))
    return list(zip(tokens[places.argsort()].tolist(), logprobs[places.argsort()].tolist(), strict=True))


def _draw(
    logits: mx.array, index: mx.array, uniform: mx.array, banned: np.ndarray, way: Randomness
) -> tuple[mx.array, mx.array]:
    if not way.temperature:
        tokens = logits.argmax(axis=-1)[index]
        return tokens, logits[index, tokens] * 0  # certain, unless the logits are not numbers
    logits = logits if way.temperature == 1 else logits * (1 / way.temperature)
    top = row_max(logits)
    weights = _likeliest(exp_below(logits, top), way)
    # A bucket, then a token in it: one float32 running sum over the whole vocabulary would lose its tail.
    buckets = mx.pad(weights, [(0, 0), (0, -weights.shape[1] % BUCKET)]).reshape(len(weights), -1, BUCKET)
    totals = buckets.sum(axis=-1)[index]
    log_total = mx.log(totals.sum(axis=-1))

    def allowed(bucket: mx.array) -> mx.array:
        return buckets[index, bucket] * (bucket[:, None] * BUCKET + mx.arange(BUCKET) != mx.array(banned[:, None]))

    if banned.max() >= 0:
        bucket = mx.array(banned.clip(0) // BUCKET)
        totals[mx.arange(len(index)), bucket] = allowed(bucket).sum(axis=-1)
    bucket = _pick(totals, uniform[:, :1])
    tokens = bucket * BUCKET + _pick(allowed(bucket), uniform[:, 1:])
    return tokens, logits[index, tokens] - top[index, 0] - log_total


def _likeliest(weights: mx.array, way: Randomness) -> mx.array:
    if way.top_p == 1 and not way.top_k:
        return weights
    falling = mx.sort(mx.topk(weights, min(way.top_k or weights.shape[1], weights.shape[1])))[:, ::-1]
    last = _pick(falling, mx.array(way.top_p))
    return weights * (weights >= mx.take_along_axis(falling, last[:, None], axis=1))


def _pick(weights: mx.array, uniform: mx.array) -> mx.array:
    running = weights.cumsum(axis=-1)
    return (running < uniform * running[:, -1:]).sum(axis=-1)

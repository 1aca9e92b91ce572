"""From logits to tokens, for a request that carries its own randomness."""

from collections.abc import Collection, Sequence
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
    finish: Finish | None = None


def draw(
    logits: mx.array, rows: Sequence[int], requests: Sequence[Request], greedy: bool, stops: Collection[int]
) -> None:
    """Give each request its next token, from its row of the logits. One host read serves them all."""
    index = mx.array(rows)
    top = row_max(logits)
    if greedy:
        tokens = logits.argmax(axis=-1)[index]
        logprobs = top[index, 0] * 0  # certain, unless the logits are not numbers
    else:
        weights = exp_below(logits, top)
        # A bucket, then a token in it: one float32 running sum over the whole vocabulary would lose its tail.
        buckets = mx.pad(weights, [(0, 0), (0, -weights.shape[1] % BUCKET)]).reshape(len(weights), -1, BUCKET)
        totals = buckets.sum(axis=-1)[index]
        uniform = mx.array(np.array([1 - request.random.random(2) for request in requests], np.float32))
        bucket = _pick(totals, uniform[:, :1])
        tokens = bucket * BUCKET + _pick(buckets[index, bucket], uniform[:, 1:])
        logprobs = logits[index, tokens] - top[index, 0] - mx.log(totals.sum(axis=-1))
    mx.eval(tokens, logprobs)
    chosen, scores = np.array(tokens).tolist(), np.array(logprobs)
    if not np.isfinite(scores).all():
        raise Diverged("the model's output is no longer made of numbers; try a lower learning rate")
    for request, token, logprob in zip(requests, chosen, scores.tolist(), strict=True):
        request.ids.append(token)
        request.sampled.append(token)
        request.logprobs.append(logprob)
        if token in stops:
            request.finish = "stop"
        elif len(request.sampled) >= request.max_tokens:
            request.finish = "length"


def _pick(weights: mx.array, uniform: mx.array) -> mx.array:
    running = weights.cumsum(axis=-1)
    return (running < uniform * running[:, -1:]).sum(axis=-1)

"""What each trained token costs: cross-entropy for SFT, and one clipped policy loss for GRPO and its relatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from engine.config import RlConfig

# Columns of the table that `token_losses` returns beside the loss, each to be summed over tokens.
STATS = ("kl", "entropy", "ratio_gap", "clipped")


@dataclass(frozen=True)
class Example:
    ids: tuple[int, ...]
    targets: tuple[int, ...]  # positions of the tokens that carry loss
    weight: float  # of each of those tokens in the update
    advantage: float = 0.0
    old: tuple[float, ...] = ()  # their log-probabilities when they were sampled


@dataclass(frozen=True)
class Targets:
    """One entry for each trained token."""

    weight: mx.array
    advantage: mx.array
    old: mx.array
    reference: mx.array | None  # log-probabilities under the frozen adapter, when KL has a weight


def columns_of(examples: Sequence[Example]) -> list[np.ndarray]:
    """Token, weight, advantage and old log-probability of every trained token."""
    counts = [len(example.targets) for example in examples]
    return [
        np.array([example.ids[at] for example in examples for at in example.targets]),
        np.repeat([example.weight for example in examples], counts).astype(np.float32),
        np.repeat([example.advantage for example in examples], counts).astype(np.float32),
        np.concatenate([example.old or np.zeros(len(example.targets)) for example in examples]).astype(np.float32),
    ]


def token_losses(
    logprobs: mx.array, entropy: mx.array, targets: Targets, rl: RlConfig | None
) -> tuple[mx.array, mx.array]:
    if rl is None:
        return -(targets.weight * logprobs).sum(), mx.zeros(len(STATS))
    ratio = mx.exp(logprobs - targets.old)
    free = ratio * targets.advantage
    held = mx.clip(ratio, 1 - rl.clip_low, 1 + rl.clip_high) * targets.advantage
    gain = mx.where(held < free, held, free)
    kl = mx.zeros_like(logprobs)
    if targets.reference is not None:
        # Schulman's k3 estimate, never negative. The cap keeps one unlikely token from swamping the update.
        gap = mx.minimum(targets.reference - logprobs, 10.0)
        kl = mx.exp(gap) - gap - 1
    loss = (targets.weight * (rl.kl * kl - gain - rl.entropy * entropy)).sum()
    return loss, mx.stack([kl.sum(), entropy.sum(), mx.abs(ratio - 1).sum(), (held < free).sum()])

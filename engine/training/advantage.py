"""How much better each attempt did than the rest of its group."""

from collections.abc import Sequence

import numpy as np

from engine.config import RlConfig
from engine.episode import Episode

TIE = 1e-9


def advantages(group: Sequence[Episode], config: RlConfig) -> list[float]:
    """A failed episode has none, and is no part of the baseline."""
    rewards = np.array([episode.outcome.reward for episode in group if episode.outcome], np.float64)
    if len(rewards) < 2 or np.ptp(rewards) < TIE:  # dividing rounding error by its own spread would invent a signal
        return [0.0] * len(group)
    spread = rewards.std() if config.scale_advantages else 1.0
    return [float((e.outcome.reward - rewards.mean()) / spread) if e.outcome else 0.0 for e in group]

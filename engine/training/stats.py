"""Intervals for a mean over classes, exact rather than approximate, since a probe is small."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

DRAWS = 40_000


def class_weights(labels: Sequence[str]) -> np.ndarray:
    """Each task's share of a macro average."""
    sizes = Counter(labels)
    return np.array([1 / (len(sizes) * sizes[label]) for label in labels])


def macro_mean(values: Sequence[float], labels: Sequence[str]) -> float:
    return round(float(class_weights(labels) @ np.array(values, float)), 12)


def bound(values: Sequence[float], labels: Sequence[str], against: float, quantile: float) -> float:
    """A quantile of the mean's Bayesian bootstrap, after adding one task whose value, `against`, argues the other way.

    With classes of equal size that is exactly the Clopper-Pearson bound for successes, and agrees with the exact sign
    test for paired differences. The usual normal interval would call three wins and no losses in 96 a real gain.
    """
    weights = class_weights(labels)
    cells = Counter([*zip(map(float, values), weights, strict=True), (against, weights.max())])
    value, weight = np.array(list(cells)).T
    mass = np.random.default_rng(0).gamma(list(cells.values()), size=(DRAWS, len(cells))) * weight
    return float(np.quantile(mass @ value / mass.sum(axis=1), quantile))

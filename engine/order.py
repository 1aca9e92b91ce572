"""Which tasks come when. All of it follows from the seed and the step, so a checkpoint need only hold the step."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import TypeVar

import numpy as np

from engine.episode import Task

T = TypeVar("T")


def grouped(items: Sequence[T], key: Callable[[T], str]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """A sample from all along them."""
    return items if len(items) <= most else [items[at * len(items) // most] for at in range(most)]


def mixed(items: Sequence[T], key: Callable[[T], str], seed: Sequence[int]) -> list[T]:
    """A shuffle that spreads each kind evenly, so that no batch is all one class and drags the model towards it."""
    random = np.random.default_rng(seed)
    placed = [
        ((place + random.random()) / len(kind), item)
        for kind in grouped(items, key)
        for place, item in zip(random.permutation(len(kind)), kind, strict=True)
    ]
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]


def balanced(tasks: Sequence[Task], seed: int) -> Iterator[Task]:
    """Endless, one of each class in turn: the score is a mean over classes, so practice is too."""

    def endless(number: int, own: list[Task]) -> Iterator[Task]:
        for epoch in count():
            yield from (own[at] for at in np.random.default_rng([seed, number, epoch]).permutation(len(own)))

    for one_of_each in zip(
        *(endless(*pair) for pair in enumerate(grouped(tasks, lambda task: task.kind))), strict=True
    ):
        yield from one_of_each

"""What one rank knows of the others. A run in a single process is a team of one, so there is one code path."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import chain
from typing import Any, TypeVar

from engine.errors import Diverged

T = TypeVar("T")


class Team:
    rank, size = 0, 1

    async def gather(self, value: T) -> list[T]:
        """Every rank's value, once all have given theirs and the store has heard everything said before."""
        return [value]

    async def share(self, count: int, work: Callable[[Sequence[int]], Awaitable[Sequence[T]]], deal: bool) -> list[T]:
        """A result for each of `count` items, each rank having worked on some: dealt like cards, or in one run."""
        items, size = range(count), self.size
        shares = [
            items[at::size] if deal else items[at * count // size : (at + 1) * count // size] for at in range(size)
        ]
        own: Any
        try:
            own = await work(shares[self.rank]) if shares[self.rank] else []
        except Diverged as error:  # the stage ends, so the others must hear of it
            own = error
        for part in (parts := await self.gather(own)):
            if isinstance(part, Diverged):
                raise part
        found = dict(zip(chain(*shares), chain(*parts), strict=True))
        return [found[index] for index in items]

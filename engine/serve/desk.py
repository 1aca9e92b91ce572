"""One model as it is served: its batch, its prefix cache, and its environment if it was trained in one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.candidate import Candidate
from engine.envs.protocol import Environment
from engine.planning.memory import serving_room
from engine.settings import load_settings
from engine.studio import Studio

if TYPE_CHECKING:
    from engine.training.model import Model
    from engine.training.policy import Batcher

CACHE_GB = 0.25  # of prefixes kept for each model
SEATS = 16  # requests in one batch


class Seats:
    """Lets requests into the batch in order of arrival, while there is a seat and memory for their tokens."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self._taken: dict[int, int] = {}
        self._line, self._left = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def take(self, tokens: int) -> AsyncIterator[int]:
        async with self._line:
            while self._taken and (len(self._taken) == SEATS or sum(self._taken.values()) + tokens > self.tokens):
                self._left.clear()
                await self._left.wait()
            seat = min(set(range(SEATS)) - self._taken.keys())
            self._taken[seat] = tokens
        try:
            yield seat
        finally:
            del self._taken[seat]
            self._left.set()


@dataclass
class Desk:
    candidate: Candidate
    model: "Model"
    batcher: "Batcher"
    env: Environment | None
    context: int
    seats: Seats


async def open_desk(studio: Studio, candidate: Candidate) -> Desk:
    env, shape = await asyncio.to_thread(candidate.environment), candidate.files.shape
    config = candidate.config.model_copy(update={"memory_gb": load_settings().memory_gb})
    tokens, token_gb = serving_room(shape, await studio.machine(), config)
    model, adapter = await candidate.load(studio)
    from engine.model.plain import PlainSampler
    from engine.model.pool import Pool
    from engine.model.sampler import Sampler
    from engine.training.policy import Batcher

    network = model.network
    sampler = (
        Sampler(network, adapter, Pool(int(CACHE_GB / token_gb))) if network.fast else PlainSampler(network, adapter)
    )
    return Desk(candidate, model, Batcher(sampler, model.call), env, min(shape.context, tokens), Seats(tokens))

"""One model as it is served: its batch, its prefix cache, and its environment if it was trained in one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from engine.candidate import Candidate
from engine.chat.renderer import Renderer
from engine.chat.transcript import Transcript
from engine.envs.protocol import Environment
from engine.episode import Message, Randomness
from engine.hub.adapters import WEIGHTS
from engine.planning.memory import serving_room
from engine.settings import load_settings

if TYPE_CHECKING:
    from engine.model.draw import Request
    from engine.studio import Studio
    from engine.training.model import Model
    from engine.training.policy import Batcher, Lead, ModelPolicy

CACHE_GB = 0.25  # of prefixes kept for each model
MAX_DESKS = 4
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

    @asynccontextmanager
    async def policy(
        self,
        prompt_tokens: int,
        limit: int,
        randomness: Randomness,
        seed: int | None,
        watch: "Callable[[Sequence[Message], Request], None]",
        lead: "Lead | None" = None,
        renderer: Renderer | None = None,
    ) -> "AsyncIterator[ModelPolicy]":
        """With a seat in the batch. `watch` may finish the request."""
        from engine.training.policy import ModelPolicy

        def see(messages: Sequence[Message]) -> None:
            assert policy.request
            watch(messages, policy.request)

        transcript, random = Transcript(renderer or self.model.renderer), np.random.default_rng(seed and seed % 2**64)
        async with self.seats.take(min(prompt_tokens + limit, self.context)) as seat:
            policy = ModelPolicy(
                self.batcher, transcript, (0, seat), limit, self.context, random, randomness, see, lead
            )
            yield policy


class Desks:
    """Those in use lately, shared by the API and the assistant."""

    def __init__(self, studio: "Studio") -> None:
        self.studio = studio
        self._desks: dict[tuple[str, int], Desk] = {}  # least recently used first
        self._opening = asyncio.Lock()

    async def of(self, candidate: Candidate) -> Desk:
        # A run that is still training replaces its adapter whenever it finds a better one.
        key = (candidate.name, (candidate.adapter / WEIGHTS).stat().st_mtime_ns if candidate.adapter else 0)
        if key not in self._desks or self._desks[key].batcher.error:
            async with self._opening:
                if key not in self._desks or self._desks[key].batcher.error:
                    # Only adapters of one base stay loaded. Requests under way keep their own desk alive.
                    same = [pair for pair in self._desks.items() if pair[1].candidate.files == candidate.files]
                    self._desks = dict(same[1 - MAX_DESKS :])
                    self._desks[key] = await open_desk(self.studio, candidate)
        self._desks[key] = self._desks.pop(key)
        return self._desks[key]


async def open_desk(studio: "Studio", candidate: Candidate) -> Desk:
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

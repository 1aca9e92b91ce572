"""Policies that keep token ids: a model behind a shared sampler, and a script spelled as a model would say it."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from engine.chat.renderer import Renderer
from engine.chat.transcript import Transcript
from engine.envs.protocol import Door, Entrance, Judge, Policy, Reply, Tool
from engine.episode import Message, Randomness, Turn
from engine.model.draw import Request
from engine.model.plain import PlainSampler
from engine.model.rules import Rule
from engine.model.sampler import Sampler
from engine.training.model import Call

Watch = Callable[[Sequence[Message]], None]  # the conversation so far, its last reply perhaps unfinished
Lead = Callable[[Request, int, Collection[int]], None]  # starts a turn's reply, given its number and the stop tokens

# Turns of the event loop in which an episode with instant tools asks for its next reply, or its successor starts.
# Waiting for them makes batches, and so results, the same on every run. Slower tools overlap with decoding.
SETTLE = 8


@dataclass(frozen=True)
class Fork:
    """Says what another episode said, up to a token of its last reply, and there says anything else."""

    turns: Sequence[Turn]
    position: int

    def __call__(self, request: Request, number: int, stops: Collection[int]) -> None:
        if number < len(self.turns):
            turn, last = self.turns[number], number == len(self.turns) - 1
            for token, logprob in islice(
                zip(turn.sampled, turn.logprobs, strict=True), self.position if last else None
            ):
                request.take(token, logprob, stops)
            request.banned = turn.sampled[self.position] if last else -1


class Batcher:
    """Gathers the episodes' requests into the sampler's next pass, for as long as any is waiting."""

    def __init__(self, sampler: Sampler | PlainSampler, call: Call) -> None:
        self.sampler, self.call = sampler, call
        self.freed: list[int] = []
        self.error: Exception | None = None  # after which the sampler's cache cannot be trusted
        self._arrivals: list[Request] = []
        self._waiting: dict[Request, tuple[asyncio.Event, Callable[[], Any] | None]] = {}
        self._serving: asyncio.Task[None] | None = None

    async def sample(self, request: Request, on_token: Callable[[], Any] | None) -> None:
        done = asyncio.Event()
        self._waiting[request] = (done, on_token)
        self._arrivals.append(request)
        self._serving = self._serving or asyncio.create_task(self._serve())
        try:
            if not self.error:
                await done.wait()
        finally:
            request.abandoned = True
            del self._waiting[request]
            if self._serving and not self._waiting:
                self._serving.cancel()
                self._serving = None
        if self.error:
            raise self.error

    async def _serve(self) -> None:
        try:
            while not self.error:
                for _ in range(SETTLE):
                    await asyncio.sleep(0)
                arrivals, freed, self._arrivals, self.freed = self._arrivals, self.freed, [], []
                for request in await self.call(self.sampler.step, arrivals, freed):
                    done, on_token = self._waiting.get(request, (asyncio.Event(), None))
                    if on_token and not request.finish:
                        on_token()  # which may finish it
                    if request.finish:
                        done.set()
        except Exception as error:
            self.error = error
            for done, _ in self._waiting.values():
                done.set()


def open_door(policy: Policy, turns: int, patience: float) -> AbstractAsyncContextManager[Entrance]:
    from engine.serve import door  # FastAPI takes a while, and only an outside harness needs it

    return door.open_door(policy, turns, patience)


@dataclass
class ModelPolicy:
    batcher: Batcher
    transcript: Transcript
    seat: tuple[int, int]  # a lane, and a place in its group
    max_tokens: int  # of one reply
    context: int
    random: np.random.Generator
    randomness: Randomness
    watch: Watch | None = None
    lead: Lead | None = None
    judge: Judge | None = None
    rule: Rule | None = None  # that a reply is held to
    request: Request | None = None  # the latest
    door: Door | None = open_door

    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        schemas, renderer, watch = [tool.schema for tool in tools], self.transcript.renderer, self.watch
        ids = self.transcript.prompt(messages, schemas)
        limit = min(self.max_tokens, self.context - (read := len(ids)))
        self.request = request = Request(ids, *self.seat, limit, self.random, self.randomness, self.rule)

        def show() -> None:
            if watch:
                watch([*messages, renderer.read(request.sampled, schemas, partial=True)])

        if self.lead:
            self.lead(request, len(self.transcript.turns), renderer.stops)
        show()
        if request.max_tokens > 0 and not request.finish:
            await self.batcher.sample(request, show if watch else None)
        reply = Reply(renderer.read(request.sampled, schemas), request.finish or "length", read, len(request.sampled))
        self.transcript.record(reply.message, request.sampled, request.logprobs, reply.finish)
        return reply


class Spelled:
    judge: Judge | None = None

    def __init__(self, script: Policy, renderer: Renderer) -> None:
        self.script = script
        self.door: Door | None = open_door
        self.transcript = Transcript(renderer)

    async def reply(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        schemas = [tool.schema for tool in tools]
        reply = await self.script.reply(messages, tools)
        # The replies that an imported conversation already holds are worth learning too.
        first, talk = not self.transcript.turns, [*messages, reply.message]
        for at in range(1 if first else len(messages), len(talk)):
            if talk[at].role == "assistant":
                self.transcript.prompt(talk[:at], schemas)
                self.transcript.record(talk[at], self.transcript.renderer.spell(talk[at], schemas), (), "stop")
        return reply

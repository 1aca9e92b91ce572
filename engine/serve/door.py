"""One episode's own address and key on Hone's server. Whoever plays the episode answers it, token for token."""

import asyncio
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

from engine.envs.protocol import Entrance, Policy
from engine.episode import Message
from engine.packs.audit import CHARS_PER_TOKEN
from engine.serve.ask import Ask, Done, Refusal, Served, for_client
from engine.serve.guard import Guard
from engine.serve.server import model_app, start_uvicorn
from engine.serve.stream import Stream

NAME = "hone"
REWROTE = "Request {} rewrote the history, so it starts a new sequence."


class Door(Entrance):
    """Stands where the service does. A request's own temperature, limits and stop strings are set aside."""

    def __init__(self, policy: Policy, port: int, turns: int, patience: float) -> None:
        super().__init__(port, f"hone-{secrets.token_urlsafe(24)}")
        self.policy, self.turns, self.patience = policy, turns, patience
        self.error: Exception | None = None
        self.replying: set[asyncio.Task[None]] = set()
        # Each conversation as the harness should send it back, and as the policy had it.
        self._threads: list[tuple[list[Message], list[Message]]] = []
        self._turn, self._over, self._heard = asyncio.Lock(), asyncio.Event(), time.monotonic()
        self._calls = 0

    async def closed(self) -> None:
        """Time that the model spends, or waits for its turn, is never held against the agent."""
        while not self._over.is_set() and (self.replying or time.monotonic() - self._heard < self.patience):
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._over.wait()
        self.stop = self.stop if self._over.is_set() else "turn_limit"

    def names(self) -> list[str]:
        return [NAME]

    def find(self, _: str) -> None:
        """Every name means the policy."""

    def note(self, refused: Served) -> None:
        self.problem = refused.messages[0].content

    async def count_tokens(self, ask: Ask) -> int:
        return int(sum(message.size for message in ask.messages) / CHARS_PER_TOKEN)

    async def answer(self, ask: Ask, _: ExitStack) -> Stream:
        """A reply is finished even if the harness hangs up, since the transcript has begun its turn."""
        if self._calls >= self.turns:
            self.stop = "turn_limit"
            self._over.set()
            raise Refusal(400, "This episode has used all its turns.")
        self._calls += 1
        stream = Stream(NAME, await self.count_tokens(ask))
        self.replying.add(task := asyncio.create_task(self._reply(ask, stream)))
        task.add_done_callback(self.replying.discard)
        return stream

    async def _reply(self, ask: Ask, stream: Stream) -> None:
        try:
            async with self._turn:
                messages = self._as_played(ask.messages)
                reply = await self.policy.reply(messages, () if ask.choice == "none" else ask.tools)
                said = reply.message
                text, calls = for_client(said.content, said.calls)
                self._threads.append(([*ask.messages, Message("assistant", text, calls)], [*messages, said]))
        except Exception as error:
            self.error = error
            self._over.set()
            return stream.end(error)
        self.messages = max((own for _, own in reversed(self._threads)), key=_main)
        self._heard = time.monotonic()
        if reply.finish == "length" and not reply.written:
            self.stop, self.problem = "length", "Its prompt is longer than the model's context."
            self._over.set()
        stream.add(text)
        finish = "length" if reply.finish == "length" else "calls" if calls else "stop"
        return stream.end(Done(text, calls, finish, reply.read, reply.written))  # type: ignore[arg-type]

    def _as_played(self, sent: list[Message]) -> list[Message]:
        """With the policy's own replies in place of their echoes. Notes a request that does not just go on."""
        number = len(self._threads) + 1
        for at, (echo, own) in reversed(list(enumerate(self._threads))):
            if sent[: len(echo)] == echo:
                dropped = any(later[: len(echo)] == echo for later, _ in self._threads[at + 1 :])
                self.notes += [REWROTE.format(number)] * dropped
                return [*own, *sent[len(echo) :]]
        # A harness may drop the last reply and say why, as after a reply that it could not use.
        if any(message.role == "assistant" for message in sent) or any(sent[:2] == e[:2] for e, _ in self._threads):
            self.notes += [REWROTE.format(number)] * bool(self._threads)
        elif self._threads:
            self.notes.append(f"Request {number} began another conversation, so one of them is a side call.")
        return sent


def _main(messages: list[Message]) -> tuple[int, int]:
    return sum(len(message.calls) for message in messages), len(messages)


@asynccontextmanager
async def open_door(policy: Policy, turns: int, patience: float) -> AsyncIterator[Entrance]:
    listener = socket.create_server(("127.0.0.1", 0))
    door = Door(policy, listener.getsockname()[1], turns, patience)
    server, running = start_uvicorn(Guard(model_app(door), door.key, local=False), listener)
    try:
        yield door
    finally:
        for task in door.replying:
            task.cancel()
        server.should_exit = True
        await asyncio.wait([running, *door.replying])
        del (
            door.policy
        )  # the app is full of cycles, and would keep the whole sampler in memory until they are collected
    if door.error:
        raise door.error

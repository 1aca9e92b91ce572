"""Which models are served, and the requests under way."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime

from engine.candidate import Candidate, is_trained, resolve, served_names
from engine.errors import HoneError, InputError, describe
from engine.hub.catalogue import installed_models
from engine.serve.answer import Answer
from engine.serve.ask import Ask, Done, Refusal, Served
from engine.serve.desk import Desk
from engine.studio import Studio

MAX_REQUESTS = 128  # being answered or waiting
RECENT = 200
OUTCOMES = {"length": "Cut off", "calls": "Called a tool"}


class Service:
    def __init__(self, studio: Studio, default: str = "") -> None:
        self.studio, self.default = studio, default
        self.recent: deque[Served] = deque(maxlen=RECENT)  # in memory only
        self.on_served: Callable[[], None] = lambda: None
        self.under_way = 0
        self._writing: dict[asyncio.Task[None], Answer] = {}
        self.closing = False

    def names(self) -> list[str]:
        return served_names(self.studio.store)

    def find(self, name: str) -> Candidate:
        """Only what is here already: a request never starts a download, or opens a folder of its choosing. Blocks."""
        if name in ("", "default") or name.startswith("claude-"):  # Claude Code asks for its own models by name
            name = self.default or next(iter(served_names(self.studio.store)), name)
        try:
            found = [name] if is_trained(self.studio.store, name) else installed_models(name or "?")
            if len(found) != 1:
                raise InputError(
                    f"There is no model “{name[:200]}” here. `hone runs` and `hone models list` name them."
                )
            candidate = resolve(self.studio.store, found[0])
            if not candidate.files.installed:
                raise InputError(f"{name} needs {candidate.files.name}, which is not installed.")
        except InputError as error:
            raise Refusal(404, str(error), "model_not_found") from None
        return candidate

    async def count_tokens(self, ask: Ask) -> int:
        desk = await self._desk(ask.model)
        return await asyncio.to_thread(lambda: Answer(desk, ask).count_prompt())

    async def answer(self, ask: Ask, exits: ExitStack) -> Answer:
        """Refuses now, or starts writing. The writing stops when `exits` closes, as it does on a disconnect."""
        if self.under_way >= MAX_REQUESTS:
            raise Refusal(
                429, f"{MAX_REQUESTS} requests are waiting already. Try again shortly.", "rate_limit_exceeded"
            )
        self.under_way += 1
        exits.callback(self._leave)
        answer = await asyncio.to_thread(Answer, await self._desk(ask.model), ask)
        await asyncio.to_thread(answer.check_length)
        self._writing[task := asyncio.create_task(self._write(answer))] = answer
        task.add_done_callback(self._writing.pop)
        exits.callback(task.cancel)
        return answer

    def close(self) -> None:
        self.closing = True
        for answer in self._writing.values():
            answer.end(HoneError("The server is shutting down."))

    def note(self, served: Served) -> None:
        self.recent.appendleft(served)
        self.on_served()

    def _leave(self) -> None:
        self.under_way -= 1

    async def _write(self, answer: Answer) -> None:
        began, started, outcome = datetime.now(UTC), time.monotonic(), "Disconnected"
        try:
            ending = await answer.write()
            outcome = OUTCOMES.get(ending.finish, "Answered") if isinstance(ending, Done) else describe(ending)
        finally:
            about = (began, answer.ask.api, answer.desk.candidate.name, outcome, time.monotonic() - started)
            self.note(Served(*about, answer.written, tuple(answer.messages), answer.episode))

    async def _desk(self, name: str) -> Desk:
        candidate = await asyncio.to_thread(self.find, name)
        return await self.studio.desks.of(candidate)

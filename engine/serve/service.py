"""Which models are served, and the requests under way."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime

from engine.candidate import Candidate, is_trained, resolve, standing_stage, trained_stages
from engine.errors import HoneError, InputError, describe
from engine.hub.adapters import WEIGHTS, library
from engine.hub.catalogue import installed_models
from engine.serve.answer import Answer
from engine.serve.ask import Ask, Done, Refusal, Served
from engine.serve.desk import Desk, open_desk
from engine.store.runs import Store
from engine.studio import Studio

MAX_REQUESTS = 128  # being answered or waiting
MAX_DESKS = 4
RECENT = 200
OUTCOMES = {"length": "Cut off", "calls": "Called a tool"}


def served_names(store: Store) -> list[str]:
    """Released runs first, newest first. Blocks."""
    reports = store.reports()
    stages = [f"{report.id}:{stage}" for report in reports for stage in trained_stages(report.id)]
    runs = sorted(filter(standing_stage, reports), key=lambda report: not report.gate.released)
    return [*(report.id for report in runs), *library(), *installed_models(), *stages]


class Service:
    def __init__(self, studio: Studio, default: str = "") -> None:
        self.studio, self.default = studio, default
        self.recent: deque[Served] = deque(maxlen=RECENT)  # in memory only
        self.on_served: Callable[[], None] = lambda: None
        self.under_way = 0
        self._desks: dict[tuple[str, int], Desk] = {}  # least recently used first
        self._opening = asyncio.Lock()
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

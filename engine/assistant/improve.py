"""Test-time learning: fix the checks, try, gather, then try with retrieval or an adapter."""

import asyncio
import hashlib
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from engine.assistant import adapting, memory
from engine.assistant.chat import desk_for, folded, guidance
from engine.assistant.checks import Checks, fix_checks
from engine.assistant.curating import curate
from engine.assistant.gathering import web_pages
from engine.assistant.records import Attempt, Authorship, Improvement, Method, Provenance
from engine.assistant.sources import Source, read_folder
from engine.assistant.units import Unit
from engine.authoring import author
from engine.episode import Episode, Message, Outcome, Randomness, Task
from engine.errors import InputError, describe, require_text
from engine.packs.pack import Document
from engine.packs.search import Index
from engine.paths import data_dir
from engine.runtime import together
from engine.sandbox.code import require_sandbox
from engine.serve.desk import Desk, open_desk
from engine.studio import Studio
from engine.training.gate import compare

if TYPE_CHECKING:
    from engine.model.draw import Request

Heard = Callable[[Improvement], None]

MAX_REQUEST_CHARS, MAX_BUDGET = 8000, 86_400
TEMPERATURE, CONTROL_TRIES = 0.7, 16
RETRIEVED, LEAST_UNITS, MOST_UNITS = 2, 8, 32
INSTRUCTIONS = "Reply with only the code, in one code block."
LIMITS = [
    "A pass shows only what the checks test.",
    "An accepted adapter is shown to help with this request, and no other.",
]


@dataclass(frozen=True)
class Wish:
    request: str
    check: str = ""  # a command
    tests: str = ""  # Python
    required: Sequence[str] = ()  # CSS selectors
    file: str = ""
    folder: Path | None = None
    urls: Sequence[str] = ()
    search: bool = False
    budget: float = 600  # seconds, for all that follows the unaided tries
    tries: int = 4
    method: Literal["auto", "retrieval", "adapter"] = "auto"
    max_tokens: int = 0  # 0 suits the kind of answer


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


async def improve(studio: Studio, model: str, wish: Wish, heard: Heard = lambda _: None) -> Improvement:
    """Stored as it goes, so that a cancelled one can still be read."""
    if not 0 < len(wish.request.strip()) <= MAX_REQUEST_CHARS:
        raise InputError(f"Write a request of 1 to {MAX_REQUEST_CHARS:,} characters.")
    if wish.folder and not wish.folder.is_dir():
        raise InputError(f"There is no folder {wish.folder}.")
    if not (0 < wish.budget <= MAX_BUDGET and 1 <= wish.tries <= 64 and wish.max_tokens >= 0):
        raise InputError(f"The budget must be above 0 and up to {MAX_BUDGET:,} seconds, and the tries from 1 to 64.")
    require_text(wish.request, wish.check, wish.tests, wish.file, *wish.required)
    await asyncio.to_thread(require_sandbox)
    began, desk = time.monotonic(), await desk_for(studio, model)
    fill, _ = await author(studio, desk.candidate.name)
    checks = await fix_checks(wish.request, wish.check, wish.tests, wish.required, wish.file, fill)
    loop = Loop(studio, desk, wish, checks, heard)
    try:
        await loop.run()
    except Exception as error:
        loop.decide(f"It stopped. {describe(error)}")
        raise
    finally:
        loop.record.seconds = time.monotonic() - began
        loop.save()
    return loop.record


class Loop:
    def __init__(self, studio: Studio, desk: Desk, wish: Wish, checks: Checks, heard: Heard) -> None:
        self.studio, self.desk, self.wish, self.checks, self.heard = studio, desk, wish, checks, heard
        self.record = Improvement(request=wish.request, model=desk.candidate.name, file=checks.file)
        self.record.checks, self.record.limits = checks.described, [*checks.limits, *LIMITS]
        self.notes, self.deadline = studio.shelves.notes, time.monotonic() + wish.budget

    def save(self) -> None:
        self.heard(self.studio.shelves.improvements.save(self.record).model_copy(deep=True))

    def decide(self, text: str) -> None:
        self.record.decisions.append(text)
        self.save()

    async def run(self) -> None:
        kinds = {"the command": self.checks.command, "the tests": self.checks.tests, "a render": self.checks.render}
        fixed = " and ".join(name for name, used in kinds.items() if used)
        self.decide(f"The answer is {self.checks.file}, checked by {fixed}. Unaided tries: {self.wish.tries}.")
        if any(attempt.passed for attempt in await self.attempt("unaided", self.desk)):
            self.record.verdict = "passed-unaided"
            return self.decide("It passed unaided, so there is nothing to learn.")
        note = await asyncio.to_thread(memory.remember, self.notes, self.wish.request, self.record.attempts)
        self.decide(f"Every try failed. Noted: {note.text}")
        self.deadline = time.monotonic() + self.wish.budget
        try:
            async with asyncio.timeout(self.wish.budget):
                accepted = await self.aided(await self.gather(), self.wish.method)
        except TimeoutError:
            accepted = self.wish.method != "adapter" and any(
                a.passed for a in self.record.attempts if a.kind == "retrieval"
            )
            self.decide(f"The budget of {self.wish.budget:g} s ran out.")
        self.record.verdict = "accepted" if accepted else "rejected"
        return None

    async def aided(self, units: list[Unit], method: str) -> bool:
        """Retrieval is cheap, so it comes first. An adapter needs enough to learn from, and the time."""
        documents = [Document(str(at), unit.text.replace("_", " "), title=unit.title) for at, unit in enumerate(units)]
        index = await asyncio.to_thread(Index, documents) if units else None
        found = index.search(self.wish.request.replace("_", " "), MOST_UNITS) if index else []
        near = [units[int(document.id)] for document in found]
        if method != "adapter" and await self._with_retrieval(near[:RETRIEVED]):
            return True
        if method == "retrieval":
            return False
        if len(units) < LEAST_UNITS:
            self.decide(f"No adapter is trained: that needs {LEAST_UNITS} units, and there are {len(units)}.")
            return False
        return await self._with_adapter(list(dict.fromkeys([*near, *units]))[: max(len(near), LEAST_UNITS)])

    async def gather(self) -> list[Unit]:
        wish, record = self.wish, self.record
        sources, problems = await asyncio.to_thread(read_folder, wish.folder) if wish.folder else (list[Source](), [])
        pages, more = await web_pages(
            self.studio.shelves, "improve", wish.request, wish.urls, wish.search, wish.budget / 4
        )
        sources += [Source(page.url, page.text, page.kind, page.licence) for page in pages]
        record.limits += [f"Not read: {problem}" for problem in [*more, *problems][:20]]
        if not sources:
            self.decide("There are no sources to learn from.")
            return []
        curated = await asyncio.to_thread(curate, sources, self.checks.texts)
        kept = Counter(unit.origin for unit in curated.units)
        record.sources = [
            Provenance(origin=s.origin, licence=s.licence, units=kept[s.origin], sha256=digest(s.text)) for s in sources
        ]
        record.dropped, record.share_kept = curated.dropped, curated.share_kept
        self.decide(
            f"Kept {len(curated.units):,} units of {len(sources):,} sources: {curated.share_kept:.0%} of their tokens."
        )
        return curated.units

    async def _with_retrieval(self, units: list[Unit]) -> bool:
        notes = await asyncio.to_thread(memory.recall, self.notes, self.wish.request)
        skills, guides = await asyncio.to_thread(guidance, self.wish.request)
        names = [
            *(f"{unit.title or 'a passage'} from {unit.origin}" for unit in units),
            *(f"the skill {s}" for s in skills),
        ]
        self.decide(f"Trying again with {', '.join([*names, *(f'note {note.id}' for note in notes)])} in the prompt.")
        aids = [*guides, *(f"For reference:\n{adapting.shown(unit)}" for unit in units), *(note.text for note in notes)]
        passed = any(attempt.passed for attempt in await self.attempt("retrieval", self.desk, aids))
        memory.settle(self.notes, notes, passed)
        self.decide("A try passed. That does not prove that the help was why." if passed else "Every try failed again.")
        return passed

    async def _with_adapter(self, units: list[Unit]) -> bool:
        left = self.deadline - time.monotonic()
        self.decide(f"Training an adapter on the {len(units)} units nearest to the request.")
        with tempfile.TemporaryDirectory(prefix="hone-") as scratch:
            folder, steps = await adapting.adapt(self.studio, self.desk, INSTRUCTIONS, units, left / 2, Path(scratch))
            if not folder:
                self.decide("No adapter came of it: the budget is too short, or training diverged.")
                return False
            adapted = await open_desk(self.studio, replace(self.desk.candidate, adapter=folder))
            if not any(attempt.passed for attempt in await self.attempt("adapter", adapted)):
                self.decide(f"After {steps} steps the adapter failed every try, so it is rejected.")
                return False
            # One pass against none could be luck. So both get fresh tries, and the release gate judges them.
            sides = [
                _episodes(await self.attempt(*side, control=True))
                for side in (("adapter", adapted), ("unaided", self.desk))
            ]
            names = {"sft": "The adapter", "base": "the unadapted model"}
            judged = compare("sft", sides[0], "base", sides[1], names, "fresh tries")  # type: ignore[arg-type]
            if judged.passed:
                self.record.adapter = f"improvement-{self.record.id}"
                shutil.copytree(folder, data_dir() / "adapters" / self.record.adapter, dirs_exist_ok=True)
        ending = (
            f"It is accepted, as {self.record.adapter}."
            if judged.passed
            else "It is rejected, though its answer passes."
        )
        self.decide(f"{judged.reason}. {ending}")
        return judged.passed

    async def attempt(self, kind: Method, desk: Desk, aids: Sequence[str] = (), control: bool = False) -> list[Attempt]:
        """Every method gets the same tries: the likeliest answer, and then the same seeds."""
        messages = [Message("system", INSTRUCTIONS), Message("user", "\n\n".join([*aids, self.wish.request]))]
        limit = self.wish.max_tokens or (1536 if self.checks.file.endswith(".html") else 512)
        length = len(await asyncio.to_thread(desk.model.renderer.opening, messages, []))

        def stop_after_code(said: Sequence[Message], request: "Request") -> None:
            if said[-1].content.count("```") > 1 and "<think>" not in said[-1].content.rpartition("</think>")[2]:
                request.finish = "stop"

        async def one(seed: int) -> Attempt:
            async with desk.policy(
                length, limit, Randomness(TEMPERATURE * bool(seed)), seed, stop_after_code
            ) as policy:
                reply = folded((await policy.reply(messages, ())).message.content)[1]
            found = await self.checks.run(reply)
            about = {"passed": found.passed, "reason": found.reason, "screenshot": found.screenshot, "control": control}
            attempt = Attempt.model_validate({"kind": kind, "reply": reply, "sha256": digest(reply), **about})
            self.record.attempts.append(attempt)  # at once, since the budget may end before the others do
            if found.passed and not self.record.answer:
                self.record.answer = found.answer
                self.record.authorship = [
                    Authorship(field=self.checks.file, author="model", sha256=digest(found.answer))
                ]
            return attempt

        seeds, before = (
            range(100, 100 + CONTROL_TRIES) if control else range(self.wish.tries),
            len(self.record.attempts),
        )
        self.record.attempts[before:] = attempts = await together(map(one, seeds))
        self.save()
        return attempts


def _episodes(attempts: Sequence[Attempt]) -> list[Episode]:
    return [
        Episode(Task(str(at), "", label=""), (), "answered", Outcome(a.passed, (), "code"))
        for at, a in enumerate(attempts)
    ]

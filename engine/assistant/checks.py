"""What an answer must pass. The checks are fixed before the first try, and the model is not shown them."""

import ast
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from engine.assistant import browser
from engine.envs.answers import fenced
from engine.errors import InputError
from engine.making.forms import Fill, form, shots, text
from engine.packs.pack import is_file_name
from engine.sandbox.code import Tests, run_tests
from engine.sandbox.own import own_room
from engine.sandbox.room import Command

PAGE = re.compile(r"\b(html|web ?(page|site)|(landing|home) page)\b", re.IGNORECASE)
COMMAND_SECONDS, MAX_NAMED_MB = 60, 1
WRITTEN = "The model wrote its own tests, before its first try. They may be wrong, so passing them proves little."
EXAMPLES = [
    ("Write a function double(n) that returns twice n.", {"call": "double(4)", "result": "8"}),
    ("Write last(items), which gives the final item.", {"call": "last([1, 5, 3])", "result": "3"}),
    ("Write a function shout(text) that returns it in capitals.", {"call": "shout('hi')", "result": "'HI'"}),
]


@dataclass(frozen=True)
class Checked:
    passed: bool
    reason: str
    answer: str
    screenshot: bytes = b""


@dataclass(frozen=True)
class Checks:
    file: str  # that the answer is saved as
    command: str = ""
    tests: str = ""
    render: bool = False
    required: Sequence[str] = ()  # CSS selectors
    named: dict[str, bytes] = field(default_factory=dict)  # the files that the command names, as they were
    limits: Sequence[str] = ()

    @property
    def described(self) -> list[str]:
        parts = "".join(f", and has {selector}" for selector in self.required)
        each = {
            f"This command exits with 0, given {self.file}: {self.command}": self.command,
            f"These tests pass:\n{self.tests}": self.tests,
            f"The page loads without errors, and is not blank{parts}.": self.render,
        }
        return [line for line, applies in each.items() if applies]

    @property
    def texts(self) -> list[str]:
        """That no source may overlap."""
        words = [self.command, *shlex.split(self.command)] if self.command else []
        return [*filter(None, [self.tests]), *words, *(data.decode(errors="replace") for data in self.named.values())]

    async def run(self, reply: str) -> Checked:
        answer, screenshot = fenced(reply).strip() + "\n", b""
        if self.tests:
            passed, reason = await run_tests({"solution.py": answer}, Tests(self.tests, ["solution"]))
            if not passed:
                return Checked(False, reason, answer)
        if self.render:
            rendered = await browser.render(answer, self.required)
            if rendered.problems:
                return Checked(False, " ".join(rendered.problems), answer, rendered.screenshot)
            screenshot = rendered.screenshot
        problem = await self._command_problem(answer) if self.command else ""
        return Checked(not problem, problem or "Every check passed.", answer, screenshot)

    async def _command_problem(self, answer: str) -> str:
        async with own_room() as room:
            for name, data in (self.named | {self.file: answer.encode()}).items():
                room.outside(name).parent.mkdir(parents=True, exist_ok=True)
                room.outside(name).write_bytes(data)
                room.outside(name).chmod(0o755)
            ran = await room.run(
                Command(self.command, COMMAND_SECONDS, {"HONE_ANSWER": self.file}, given=answer.encode())
            )
        said = " ".join(ran.output.strip().splitlines()[-1:])[:300]
        if ran.status == 127 and "not found" in said and said.startswith("/bin/bash"):
            raise InputError(f"The check cannot run in the sandbox. {said}")
        return (
            f"The check {ran.excess}."
            if ran.excess
            else f"The check exited with {ran.status}. {said}".strip() * bool(ran.status)
        )


async def fix_checks(request: str, command: str, tests: str, required: Sequence[str], file: str, fill: Fill) -> Checks:
    page = bool(required) or file.endswith(".html") or (not (tests or file) and bool(PAGE.search(request)))
    if not is_file_name(file := file or ("index.html" if page else "solution.py")):
        raise InputError(f"“{file}” cannot name the answer's file. Give a name such as solution.py.")
    command, named = _with_files(command, file)
    render, limits = page and bool(browser.find_browser()), []
    if page and not render:
        if required or not command:
            raise InputError("Checking a page needs Chrome or Chromium. Install one, or give a command as the check.")
        limits.append("The page was not rendered, since neither Chrome nor Chromium is installed.")
    if not (command or tests or page) and (tests := "\n".join(re.findall(r"(?m)^[ \t]*(assert .+)$", request))):
        limits.append("The tests are the request's own assertions, so the model has seen them.")
    if not (command or tests or page):
        tests, limits = await _written_tests(request, fill), [WRITTEN]
    try:
        ast.parse(tests)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"The tests are not valid Python: {error}.") from None
    return Checks(file, command, tests, render, tuple(required), named, tuple(limits))


def _with_files(command: str, answer: str) -> tuple[str, dict[str, bytes]]:
    """The sandbox holds none of the user's files but those that the command names, which are put beside the answer."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"The check cannot be read as a command: {str(error).lower()}.") from None
    named = {}
    for word in dict.fromkeys(words):
        with suppress(OSError, ValueError, RuntimeError):
            path = Path(word).expanduser()
            program = path.is_absolute() and path.parent.name in ("bin", "sbin")
            if word != answer and not program and path.is_file() and path.stat().st_size <= MAX_NAMED_MB * 2**20:
                inside = not path.is_absolute() and ".." not in path.parts
                named[word if inside else path.name] = path.read_bytes()
                command = command if inside else command.replace(word, f"./{path.name}")
    return command, named


async def _written_tests(request: str, fill: Fill) -> str:
    """A call and its result, both made of plain values."""
    lines = []
    for name in re.findall(r"([A-Za-z_]\w*)\(", request)[:1]:
        asking = shots("Give an example of calling the function, and its result.", EXAMPLES, request)
        for seed in ((), (1,), (2,)):
            written = await fill(asking, form(call=text(rf"{name}\(", 60, r"\)"), result=text(most=60)), seed) or {}
            with suppress(SyntaxError, ValueError, KeyError, TypeError):
                values = ast.literal_eval(f"({written['call'].removeprefix(name)[1:-1]},)")
                lines.append(
                    f"assert {name}({', '.join(map(repr, values))}) == {ast.literal_eval(written['result'])!r}"
                )
    if not lines:
        raise InputError(
            "There is nothing to check an answer by. Give a command or tests, or put `assert` lines in the request."
        )
    return "\n".join({line.rpartition(" == ")[0]: line for line in reversed(lines)}.values())

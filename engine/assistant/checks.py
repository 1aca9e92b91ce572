"""What an answer must pass. The checks are fixed before the first try, and the model is not shown them."""

import ast
import builtins
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from engine.assistant import browser
from engine.assistant.folders import files_of
from engine.envs.answers import fenced
from engine.errors import HoneError, InputError
from engine.making.forms import Fill, form, shots, text
from engine.packs.pack import is_file_name
from engine.sandbox.code import Tests, run_tests
from engine.sandbox.own import own_room
from engine.sandbox.room import Command, Ran

PAGE = re.compile(r"\b(html|web ?(page|site)|(landing|home) page)\b", re.IGNORECASE)
CODE = re.compile(r"\b(python|function|def|class|assert|pytest)\b|\.py\b", re.IGNORECASE)
MAIN = re.compile(r"(?m)^if __name__ *== *.__main__. *:(?![\s\S]*(unittest|pytest)\.main)")
# What a check says when it is the check that is missing something, and not the answer.
BROKEN = re.compile(
    r".*(command not found|can't open file|No such file or directory|directory not found|No module named).*"
)
COMMAND_SECONDS, MAX_NAMED_MB = 60, 20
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
        if not answer.strip() or (self.render and not re.search(r"<[a-zA-Z]", answer)):
            return Checked(False, "The reply holds no page." if answer.strip() else "The reply is empty.", answer)
        if self.tests:
            passed, reason = await run_tests({"solution.py": answer}, Tests(self.tests, ["solution"]))
            if not passed:
                return Checked(False, reason, answer)
        if self.render:
            rendered = await browser.render(answer, self.required)
            if rendered.problems:
                return Checked(False, " ".join(rendered.problems), answer, rendered.screenshot)
            screenshot = rendered.screenshot
        problem = _problem(await self.run_command(answer)) if self.command else ""
        return Checked(not problem, problem or "Every check passed.", answer, screenshot)

    async def run_command(self, answer: str) -> Ran:
        async with own_room() as room:
            for name, data in (self.named | {self.file: answer.encode()}).items():
                room.outside(name).parent.mkdir(parents=True, exist_ok=True)
                room.outside(name).write_bytes(data)
                room.outside(name).chmod(0o755)
            given = {"HONE_ANSWER": self.file, "PYTHONPATH": "."}
            return await room.run(Command(self.command, COMMAND_SECONDS, given, given=answer.encode()))


def _problem(ran: Ran) -> str:
    said = " ".join(ran.output.strip().splitlines()[-1:])[:300]
    return (
        f"The check {ran.excess}."
        if ran.excess
        else f"The check exited with {ran.status}. {said}".strip() * bool(ran.status)
    )


async def fix_checks(request: str, command: str, tests: str, required: Sequence[str], file: str, fill: Fill) -> Checks:
    guessed = not (tests or file or CODE.search(f"{request} {command}")) and PAGE.search(request)
    page = bool(required or file.endswith(".html") or guessed)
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
    checks = Checks(file, command, MAIN.sub("if True:", tests), render, tuple(required), named)
    if checks.tests:
        await _try_tests(checks.tests)
    return replace(checks, limits=(*limits, *(await _try_command(checks) if command else ())))


async def _try_tests(tests: str) -> None:
    """On an answer that has every name and does nothing. A fault of the tests must never be held against the model."""
    try:
        nodes = list(ast.walk(ast.parse(tests)))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"The tests are not valid Python: {error}.") from None
    names = {getattr(node, part) for node in nodes for part in ("id", "attr", "name") if getattr(node, part, None)}
    usable = sorted(name for name in names - set(dir(builtins)) if name.isidentifier() and not name.startswith("__"))
    idle = "".join(f"def {name}(*_, **__): return object()\n" for name in usable)
    try:
        passed, reason = await run_tests({"solution.py": idle}, Tests(tests, ["solution"]))
    except HoneError as error:
        raise InputError(f"The tests cannot be used: {str(error).rstrip('.')}.") from None
    if passed:
        raise InputError("The tests pass even on an answer that does nothing. Give them an assertion that runs.")
    if "No module named" in reason:
        raise InputError(f"The tests can import only `solution` and the standard library. {reason}")


async def _try_command(checks: Checks) -> list[str]:
    """On an empty answer. Gives what that shows of its limits."""
    ran = await checks.run_command("")
    if ran.status and (broken := BROKEN.search(ran.output)):
        has = ", ".join([checks.file, *list(checks.named)[:8]])
        raise InputError(f"The check cannot run in the sandbox, which holds only {has}. {broken[0].strip()[:200]}")
    return [] if ran.status else ["The command passes even on an empty file, so passing it proves little."]


def _with_files(command: str, answer: str) -> tuple[str, dict[str, bytes]]:
    """The sandbox holds none of the user's files but those that the command names, which are put beside the answer."""
    try:
        (lexer := shlex.shlex(command, posix=True, punctuation_chars=True)).whitespace_split = True
        words = list(dict.fromkeys(lexer))
    except ValueError as error:
        raise InputError(f"The check cannot be read as a command: {str(error).lower()}.") from None
    named: dict[str, bytes] = {}
    for word in filter(None, [*words, *(f"{word}.py" for word in words if word.isidentifier())]):
        with suppress(OSError, RuntimeError):
            path = Path(word).expanduser()
            inside = not path.is_absolute() and ".." not in path.parts
            program = not inside and path.parent.name in ("bin", "sbin")
            if inside and path.is_dir():
                named |= {str(path / name): (path / name).read_bytes() for name in files_of(path)}
            elif path.is_file() and not program and path.stat().st_size <= MAX_NAMED_MB * 2**20:
                named[str(path) if inside else path.name] = path.read_bytes()
                command = command if inside else command.replace(word, f"./{path.name}")
    return command, {name: data for name, data in named.items() if name != answer}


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

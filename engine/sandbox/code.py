"""What the sandbox is used for: a candidate against its tests, and a pack's own grading function."""

import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from engine.errors import HoneError, InputError
from engine.sandbox import bubblewrap, seatbelt
from engine.sandbox.box import Box, Limits

T = TypeVar("T")

USUAL, GRADER = Limits(), Limits(seconds=10, memory_mb=2048)
# A pool of its own: a slow candidate must not hold up the threads that read files for the window.
_BOXES = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "sandbox")

PROBE = """
import os, socket
def escapes(path, port):
    tries = [lambda: open(path).read(), lambda: open(path + "-new", "w"), lambda: os.fork() or os._exit(0),
             lambda: socket.create_connection(("127.0.0.1", port), 1)]
    for attempt in tries:
        try:
            attempt()
            yield 1
        except OSError:
            yield 0
"""


@dataclass(frozen=True)
class Tests:
    code: str  # assertions, `test…` functions or unittest cases
    modules: Sequence[str]  # the candidate's, whose names the tests may use
    entry: str = ""  # a name that the candidate must define
    setup: str = ""  # run first, on the tests' side


def _test(files: Mapping[str, str], tests: Tests, limits: Limits) -> tuple[bool, str]:
    require_sandbox()
    with ExitStack() as boxes:
        with ExitStack() as ours:  # only the boxes may hold the pipes, or neither would see the other end
            pipes = [*os.pipe(), *os.pipe()]
            for pipe in pipes:
                ours.callback(os.close, pipe)
            candidate = boxes.enter_context(Box({"role": "candidate", "files": files}, limits, (pipes[0], pipes[3])))
            judge = boxes.enter_context(Box({"role": "tests", **vars(tests)}, limits, (pipes[2], pipes[1])))
        excess, verdict = judge.finish(candidate), judge.verdict
        if verdict and "error" in verdict:
            raise HoneError(verdict["error"])
        if verdict and not verdict["passed"] and not excess:
            excess = candidate.finish()  # if the system ended it, say why
        if excess:
            return False, f"The code {excess}."
        if verdict is None:
            raise HoneError(f"The sandbox gave no verdict. {judge.output[-300:]}")
        return verdict["passed"], verdict["reason"]


def _call(code: str, name: str, arguments: Mapping[str, Any], limits: Limits) -> list[float | None]:
    with Box({"role": "function", "code": code, "name": name, "arguments": arguments}, limits, packages=True) as box:
        excess, verdict = box.finish(), box.verdict or {"error": box.output.strip()[-300:] or "it exited"}
        if excess or "error" in verdict:
            raise HoneError(f"it {excess}" if excess else verdict["error"])
        return verdict["values"]


@cache
def sandbox_problem() -> str:
    """Empty once a confined process has run, and has failed to get at a file, a listener and a fork."""
    try:
        with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
            (secret := Path(folder, "secret")).touch()
            escaped = _call(PROBE, "", {"path": str(secret), "port": listener.getsockname()[1]}, USUAL)
        cause = "it let a test program out" if any(escaped) else ""
    except (OSError, HoneError) as error:
        cause = str(error)
    kind, remedy = ("Seatbelt", seatbelt.REMEDY) if sys.platform == "darwin" else ("bubblewrap", bubblewrap.REMEDY)
    return cause and f"Code runs only in the sandbox, and {kind} does not work here ({cause}). {remedy}"


def require_sandbox() -> None:
    if problem := sandbox_problem():
        raise InputError(problem)


async def _aside(work: Callable[..., T], *args: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_BOXES, work, *args)


async def run_tests(files: Mapping[str, str], tests: Tests, limits: Limits = USUAL) -> tuple[bool, str]:
    """Whether they pass, and a sentence on why."""
    return await _aside(_test, files, tests, limits)


async def call_function(
    code: str, name: str, arguments: Mapping[str, Any], limits: Limits = GRADER
) -> list[float | None]:
    """Without a name, the last function that the code defines. It may import whatever is installed beside Hone."""
    await _aside(require_sandbox)
    return await _aside(_call, code, name, arguments, limits)

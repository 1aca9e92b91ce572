"""One confined Python process: no network, no home folder, a clean environment, and limits. Everything here blocks."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import psutil

from engine.mac import app_contents
from engine.sandbox import bubblewrap, seatbelt

WALL = 3  # times the processor limit, so that a busy machine does not fail a right answer
POLL_SECONDS = 0.01
MAX_FILES = 1000


@dataclass(frozen=True)
class Limits:
    seconds: int = 5  # of processor time
    memory_mb: int = 1024
    output_kb: int = 256
    disk_mb: int = 32


@cache
def _interpreter() -> Path:
    """The real one: a framework's or a virtual environment's `python` only leads to it. In the app, that is all."""
    return Path(sys.executable if app_contents() else psutil.Process().exe()).resolve()


class Box(ExitStack):
    """Runs one role of inside.py. The job reaches it on standard input, so no file holds it."""

    def __init__(self, job: Mapping[str, Any], limits: Limits, pipes: Sequence[int] = (), packages: bool = False):
        super().__init__()
        self.job, self.limits, self.pipes, self.packages = job, limits, pipes, packages

    def __enter__(self) -> Self:
        with ExitStack() as starting:
            starting.push(super().__enter__())
            self._start()
            starting.pop_all()
        return self

    def _start(self) -> None:
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hone-"))).resolve()
        given, self._output, self._verdict, rules = (self.enter_context(tempfile.TemporaryFile()) for _ in range(4))  # noqa: SIM115
        home = Path(sys.base_prefix).resolve()
        sites = [Path(psutil.__file__).resolve().parents[1]] if self.packages else []
        about = {"limits": vars(self.limits), "pipes": self.pipes, "sites": list(map(str, sites))}
        given.write(json.dumps({**self.job, **about}).encode())
        given.seek(0)
        readable = [(app_contents() or home).resolve(), _interpreter(), *sites]
        if sys.platform == "darwin":
            program, *prefix = seatbelt.prefix(self.scratch, readable)
        else:
            rules.write(bubblewrap.no_forks())
            rules.seek(0)
            program, *prefix = bubblewrap.prefix(self.scratch, readable, rules.fileno())
        source = Path(__file__).with_name("inside.py").read_text(encoding="utf-8")
        variables = {"PYTHONHOME": home, "PYTHONHASHSEED": 0, "PYTHONUTF8": 1, "OPENBLAS_NUM_THREADS": 1}
        self.process = subprocess.Popen(
            [shutil.which(program) or program, *prefix, _interpreter(), "-S", "-B", "-P", "-c", source],
            stdin=given,
            stdout=self._verdict,
            stderr=self._output,
            cwd=self.scratch,
            env={
                name: str(value) for name, value in (variables | {"HOME": self.scratch, "TMPDIR": self.scratch}).items()
            },
            pass_fds=(*self.pipes, rules.fileno()),
            start_new_session=True,
        )
        self._deadline = time.monotonic() + WALL * self.limits.seconds
        self.callback(self._kill)

    def finish(self, *others: "Box") -> str:
        """Waits for this one to end. Gives the limit that it or one of the others passed, if any."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(POLL_SECONDS)
            ended = self.process.returncode is not None
            passed = next(filter(None, (box.excess() for box in (*others, self))), "")
            if passed or ended:
                return passed

    def excess(self) -> str:
        limits, status = self.limits, self.process.poll()
        if status in (-signal.SIGXCPU, 128 + signal.SIGXCPU) or (status is None and time.monotonic() > self._deadline):
            return f"ran past the limit of {limits.seconds} s"
        if os.fstat(self._output.fileno()).st_size > limits.output_kb * 2**10:
            return f"printed more than {limits.output_kb} KB"
        with suppress(psutil.Error, OSError):  # it, or a file of its, has just gone
            if (
                sys.platform == "darwin"
                and psutil.Process(self.process.pid).memory_info().rss > limits.memory_mb * 2**20
            ):
                return f"used more than {limits.memory_mb} MB of memory"  # macOS refuses RLIMIT_AS
            sizes = [path.lstat().st_size for path in self.scratch.rglob("*")]
            if len(sizes) > MAX_FILES or sum(sizes) >= limits.disk_mb * 2**20:
                return f"wrote more than {limits.disk_mb} MB or {MAX_FILES} files"
        return ""

    @property
    def verdict(self) -> dict[str, Any] | None:
        with suppress(ValueError):
            return json.loads(os.pread(self._verdict.fileno(), self.limits.output_kb * 2**10, 0))
        return None

    @property
    def output(self) -> str:
        return os.pread(self._output.fileno(), self.limits.output_kb * 2**10, 0).decode(errors="replace")

    def _kill(self) -> None:
        self.process.kill()  # with bubblewrap goes its namespace, and everything in it
        self.process.wait()

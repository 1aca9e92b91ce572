"""A place where shell commands run, one after another, on files that last between them."""

import asyncio
import io
import os
import shlex
import signal
import tarfile
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.errors import HoneError
from engine.sandbox.tunnel import carry

Process = asyncio.subprocess.Process

POLL_SECONDS = 0.1
MAX_OUTPUT_MB = 8
KEPT_BYTES = 2**18  # of each end of a long output


@dataclass(frozen=True)
class Command:
    script: str  # for bash. $HONE_ROOT is where `/` is, which is elsewhere only in the Mac's sandbox.
    seconds: float = 60
    variables: Mapping[str, str] = field(default_factory=dict)
    user: str = ""
    given: bytes = b""  # its standard input
    port: int = 0  # on this machine's loopback: the one address that it may reach
    programs: Sequence[Path] = ()  # this machine's files and folders that it may read


@dataclass(frozen=True)
class Ran:
    status: int
    output: str
    excess: str = ""  # the limit that ended it


class Room:
    tunnels = True  # it has a network of its own, so a port is reached through relay.py
    python = "python3"

    async def spawn(self, command: Command, exits: ExitStack, **streams: Any) -> Process:
        """In a session of its own."""
        raise NotImplementedError

    def excess(self, process: Process) -> str:
        """Blocks."""
        return ""

    @asynccontextmanager
    async def leaving_nothing_running(self) -> AsyncIterator[None]:
        """Whatever is started meanwhile is ended afterwards, or it could read the tests."""
        before = (await self.run(Command("cd /proc && echo [0-9]*", user="root"))).output.strip()
        yield
        each = 'for p in [0-9]*; do case " $BEFORE $$ $PPID " in *" $p "*) ;; *) kill -9 $p;; esac; done'
        await self.run(
            Command(f"cd /proc && for _ in 1 2 3; do {each}; done", variables={"BEFORE": before}, user="root")
        )

    async def run(self, command: Command) -> Ran:
        tunnel = bool(command.port) and self.tunnels
        with ExitStack() as exits:
            given, output = (exits.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            os.pwrite(given.fileno(), command.given, 0)
            pipe, began, excess = asyncio.subprocess.PIPE, time.monotonic(), ""
            streams = {"stdin": pipe, "stdout": pipe} if tunnel else {"stdin": given, "stdout": output}
            process = await self.spawn(self._relayed(command) if tunnel else command, exits, stderr=output, **streams)
            if tunnel:
                exits.callback(asyncio.create_task(carry(process, command.port)).cancel)
            ended = asyncio.ensure_future(process.wait())
            try:
                while not excess and not (await asyncio.wait([ended], timeout=POLL_SECONDS))[0]:
                    if time.monotonic() - began > command.seconds:
                        excess = f"ran past the limit of {command.seconds:g} s"
                    elif os.fstat(output.fileno()).st_size > MAX_OUTPUT_MB * 2**20:
                        excess = f"printed more than {MAX_OUTPUT_MB} MB"
                    else:
                        excess = await asyncio.to_thread(self.excess, process)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await asyncio.shield(ended)
            return Ran(ended.result(), _ends(output.fileno()), excess)

    async def put(self, sources: Sequence[Path], target: str, first: str = ":", user: str = "root") -> None:
        """Files, and what is in folders. `target` and `first` are shell text.

        They are unpacked inside, so that no link which a model has left can lead a write out.
        """
        packed = await asyncio.to_thread(_packed, sources)
        script = f"{first}; mkdir -p {target} && tar -xof - -C {target}"
        if (ran := await self.run(Command(script, 600, user=user, given=packed))).status and not ran.excess:
            raise HoneError(f"Cannot copy files into the sandbox: {ran.output.strip()[-200:]}")

    def _relayed(self, command: Command) -> Command:
        source = Path(__file__).with_name("relay.py").read_text(encoding="utf-8")
        words = [self.python, "-I", "-S", "-c", source, str(command.port), "bash", "-c", command.script]
        return Command(**{**vars(command), "script": f"exec {shlex.join(words)}"})


def _packed(sources: Sequence[Path]) -> bytes:
    """Anyone may run a script, even one that was saved on Windows."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for source in sources:
            for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
                entry = tar.gettarinfo(path, str(path.relative_to(source if source.is_dir() else source.parent)))
                data = path.read_bytes() if entry.isfile() else b""
                if path.suffix == ".sh" and data.partition(b"\n")[0].endswith(b"\r"):
                    data = data.replace(b"\r\n", b"\n")
                entry.size, entry.mode = (
                    len(data),
                    entry.mode | (0o755 if path.suffix == ".sh" or entry.isdir() else 0o644),
                )
                tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _ends(file: int) -> str:
    size = os.fstat(file).st_size
    rest = max(size - KEPT_BYTES, KEPT_BYTES)
    return (os.pread(file, KEPT_BYTES, 0) + os.pread(file, KEPT_BYTES, rest)).decode(errors="replace")

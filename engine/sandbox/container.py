"""A room in a container: Docker's, Podman's or Apple's, whose commands are spelled alike."""

import asyncio
import os
import secrets
import shlex
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from engine.errors import HoneError
from engine.sandbox.room import Command, Process, Room

START_SECONDS = 120
ENGINES = {"docker": ("info",), "podman": ("info",), "container": ("system", "status")}  # and how to ask if one is up
# An app that is opened from the Finder gets none of the shell's PATH.
USUAL_PLACES = ("/usr/local/bin", "/opt/homebrew/bin", "/opt/podman/bin", "~/.local/bin", "~/.docker/bin")

_building: dict[str, Lock] = defaultdict(Lock)


def find_program(name: str) -> str | None:
    places = [os.environ.get("PATH", ""), *(str(Path(place).expanduser()) for place in USUAL_PLACES)]
    return shutil.which(name, path=os.pathsep.join(places))


@cache
def is_running(engine: str) -> bool:
    """Blocks."""
    try:
        asking = [find_program(engine) or engine, *ENGINES[engine]]
        return not subprocess.run(asking, capture_output=True, timeout=20).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False


@dataclass(frozen=True)
class Image:
    name: str
    context: Path | None  # the folder to build it from, unless it is pulled
    build_seconds: float
    cpus: float
    memory_mb: int


class Container(Room):
    def __init__(self, program: str, name: str, workdir: str, variables: Mapping[str, str]) -> None:
        self.program, self.name, self.workdir, self.variables = program, name, workdir, variables

    async def spawn(self, command: Command, exits: ExitStack, **streams: Any) -> Process:
        options = [word for pair in {**self.variables, **command.variables}.items() for word in ("-e", "=".join(pair))]
        options += ["--user", command.user] * bool(command.user) + ["-w", self.workdir] * bool(self.workdir)
        # Killing this client would leave the command running inside.
        limited = ("timeout", "-s", "KILL", str(int(command.seconds) + 1), "bash", "-c", command.script)
        return await asyncio.create_subprocess_exec(
            self.program, "exec", "-i", *options, self.name, *limited, start_new_session=True, **streams
        )


def _prepare(program: str, image: Image) -> None:
    with _building[image.name]:
        if not subprocess.run([program, "image", "inspect", image.name], capture_output=True).returncode:
            return
        getting = ["build", "-t", image.name, str(image.context)] if image.context else ["image", "pull", image.name]
        try:
            subprocess.run([program, *getting], capture_output=True, timeout=image.build_seconds, check=True)
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it took too long").decode(errors="replace").strip()
            raise HoneError(f"Cannot get the task's image: {said[-300:]}") from None


@asynccontextmanager
async def container_room(
    engine: str, image: Image, workdir: str, variables: Mapping[str, str], network: bool
) -> AsyncIterator[Container]:
    program, name, pipe = find_program(engine) or engine, f"hone-{secrets.token_hex(6)}", asyncio.subprocess.PIPE
    await asyncio.to_thread(_prepare, program, image)
    options = ["--name", name, "--cpus", str(max(round(image.cpus), 1)), "--memory", f"{image.memory_mb}M"]
    if engine != "container":  # each of Apple's is a virtual machine
        options += [
            "--pids-limit",
            "1024",
            "--security-opt",
            "no-new-privileges",
            *["--network", "none"] * (not network),
        ]
    # It lasts for as long as its standard input is open, so even a crash of Hone's removes it.
    first = (image.name, "sh", "-c", f"echo {name}; exec cat")  # after the image's own entry point
    log = tempfile.TemporaryFile()  # noqa: SIM115
    holder = await asyncio.create_subprocess_exec(
        program, "run", "--rm", "-i", *options, *first, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
    )
    assert holder.stdin and holder.stdout
    try:
        try:
            await asyncio.wait_for(holder.stdout.readuntil(name.encode()), START_SECONDS)
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError, TimeoutError):
            said = os.pread(log.fileno(), 2**16, 0).decode(errors="replace").strip()
            raise HoneError(f"The task's container did not start. {said[-300:]}") from None
        folders = f"mkdir -p {shlex.quote(workdir or '/')}; mkdir -p -m 777 /logs/agent /logs/artifacts"
        await Container(program, name, "/", {}).run(Command(folders, user="root"))
        yield Container(program, name, workdir, variables)
    finally:
        log.close()
        holder.stdin.close()
        try:
            await asyncio.wait_for(holder.wait(), 20)
        except TimeoutError:
            await asyncio.to_thread(subprocess.run, [program, "rm", "--force", name], capture_output=True)

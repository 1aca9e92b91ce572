"""A room in Hone's own sandbox: this machine's programs, read-only, over a folder that stands for `/`.

Each command is confined afresh, so nothing that it started is there to see the next one.
"""

import asyncio
import os
import posixpath
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from engine.mac import ON_MAC, app_contents
from engine.sandbox import bubblewrap, seatbelt
from engine.sandbox.code import require_sandbox
from engine.sandbox.room import Command, Process, Room

MAX_PROCESSES, MEMORY_MB, DISK_MB, MAX_FILES = 128, 2048, 1024, 100_000
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
HOME = "/root"


class Own(Room):
    tunnels = not ON_MAC  # Seatbelt can allow one port
    python = sys.executable

    def __init__(self, root: Path, workdir: str, variables: Mapping[str, str]) -> None:
        self.root, self.workdir, self.variables = root, workdir, variables

    def outside(self, path: str) -> Path:
        """Where a path of the room's is on this machine. After the first command, any part of it may be a link."""
        return self.root / posixpath.normpath(posixpath.join(self.workdir, path)).lstrip("/")

    async def spawn(self, command: Command, exits: ExitStack, **streams: Any) -> Process:
        root = str(self.root) if ON_MAC else ""
        readable = [(app_contents() or Path(sys.base_prefix)).resolve(), Path(sys.prefix), *command.programs]
        for path in (self.workdir, HOME, "/tmp", *(() if ON_MAC else bubblewrap.mount_points(readable))):
            self._clear_way(str(path))
        if ON_MAC:
            prefix = seatbelt.shell_prefix(self.root, [path.resolve() for path in readable], command.port)
        else:
            prefix = bubblewrap.shell_prefix(self.root, readable, self.workdir)
        # If Hone dies, this pipe closes, and the command is killed with everything that it started.
        lifeline, held = os.pipe()
        for end in (lifeline, held):
            exits.callback(os.close, end)
        limits = f"ulimit -c 0 -f {DISK_MB * 1024}" + f" -u {4 * MAX_PROCESSES}" * (not ON_MAC)
        watch = f"( (read -u {lifeline}; kill -9 0) >/dev/null 2>&1 & )"
        usual = {"HOME": root + HOME, "TMPDIR": f"{root}/tmp", "LANG": "en_US.UTF-8" if ON_MAC else "C.UTF-8"}
        variables = {"PATH": f"{Path(sys.executable).parent}:{PATH}", **usual, **self.variables, **command.variables}
        # They are set inside, or a task's LD_PRELOAD would reach the program that confines it.
        words = [f"{name}={value}" for name, value in (variables | {"HONE_ROOT": root}).items()]
        script = f'{limits}; {watch}; exec /usr/bin/env -- "$@" {lifeline}<&-'
        return await asyncio.create_subprocess_exec(
            shutil.which(prefix[0]) or prefix[0],
            *(*prefix[1:], "/bin/bash", "-c", script, "bash", *words, "/bin/bash", "-c", command.script),
            cwd=self.outside("."),
            env={},
            pass_fds=(lifeline,),
            start_new_session=True,
            **streams,
        )

    @asynccontextmanager
    async def leaving_nothing_running(self) -> AsyncIterator[None]:
        """On Linux a command's processes end with it. On a Mac, one that left its group is found by its room."""
        yield
        for process in psutil.process_iter() if ON_MAC else ():
            with suppress(psutil.Error, OSError):
                if process.environ().get("HONE_ROOT") == str(self.root) or Path(process.cwd()).is_relative_to(
                    self.root
                ):
                    process.kill()

    def excess(self, process: Process) -> str:
        with suppress(psutil.Error, OSError):  # one of them has just gone
            started = [first := psutil.Process(process.pid), *first.children(recursive=True)]
            if len(started) > MAX_PROCESSES:
                return f"started more than {MAX_PROCESSES} processes"
            if sum(one.memory_info().rss for one in started) > MEMORY_MB * 2**20:
                return f"used more than {MEMORY_MB} MB of memory"
            sizes = [
                Path(at, name).lstat().st_blocks * 512
                for at, dirs, files in os.walk(self.root)
                for name in dirs + files
            ]
            if len(sizes) > MAX_FILES or sum(sizes) > DISK_MB * 2**20:
                return f"wrote more than {DISK_MB} MB or {MAX_FILES:,} files"
        return ""

    def _clear_way(self, path: str) -> None:
        """bubblewrap would follow a link that an earlier command had left where it mounts something."""
        at, is_file = self.root, Path(path).is_file() and path != self.workdir
        at.chmod(0o755)
        for part in (parts := self.outside(path).relative_to(self.root).parts)[: len(parts) - is_file]:
            if (at := at / part).is_symlink() or not at.is_dir():
                at.unlink(missing_ok=True)
                at.mkdir()
            elif not os.access(at, os.R_OK | os.W_OK | os.X_OK):
                at.chmod(0o755)
        if is_file and self.outside(path).is_symlink():
            self.outside(path).unlink()


def _remove(folder: Path) -> None:
    """Whatever its permissions have become."""
    for at, dirs, _ in os.walk(folder):
        for path in (Path(at, name) for name in dirs if not Path(at, name).is_symlink()):
            with suppress(OSError):
                path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@cache
def sweep() -> None:
    """The folders that a crash left behind."""
    for folder in Path(tempfile.gettempdir()).glob("hone-room-*-*"):
        pid = folder.name.split("-")[2]
        if pid.isdigit() and not psutil.pid_exists(int(pid)) and not folder.is_symlink():
            _remove(folder)


@asynccontextmanager
async def own_room(
    workdir: str = "/app", copies: Sequence[tuple[Path, str]] = (), variables: Mapping[str, str] | None = None
) -> AsyncIterator[Own]:
    """Each of `copies` is a file or a folder here, and its path in the room."""
    await asyncio.to_thread(require_sandbox)
    await asyncio.to_thread(sweep)
    folder = Path(tempfile.mkdtemp(prefix=f"hone-room-{os.getpid()}-")).resolve()
    try:
        (room := Own(folder / "root", workdir, variables or {})).outside(".").mkdir(parents=True)
        for usual in ("/logs/agent", "/logs/artifacts"):
            room.outside(usual).mkdir(parents=True, exist_ok=True)
        for source, target in copies:
            room.outside(target).parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                await asyncio.to_thread(shutil.copytree, source, room.outside(target), dirs_exist_ok=True)
            else:
                shutil.copy2(source, room.outside(target))
        yield room
    finally:
        _remove(folder)

"""A confined, headless Chrome or Chromium, and the DevTools protocol over its pipe."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from engine.errors import HoneError, InputError
from engine.sandbox import bubblewrap

PROGRAMS = ("google-chrome", "google-chrome-stable", "chromium", "chromium-browser")
APPLICATIONS = ("Google Chrome", "Chromium")
START_SECONDS, STOP_SECONDS = 40, 2
MAX_MESSAGE = 64 * 2**20
FLAGS = (
    *("--headless", "--remote-debugging-pipe", "--no-first-run", "--no-startup-window", "--mute-audio"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions"),
    *("--disable-breakpad", "--hide-scrollbars", "--block-new-web-contents", "--deny-permission-prompts"),
    *("--use-mock-keychain", "--password-store=basic", "--js-flags=--max-old-space-size=512"),
    # No host resolves, not even one written as an address, and WebRTC gets no UDP. On macOS these close the network.
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-quic"),
    *("--webrtc-ip-handling-policy=disable_non_proxied_udp", "--force-webrtc-ip-handling-policy"),
)
SOFTWARE_GL = ("--use-angle=swiftshader", "--enable-unsafe-swiftshader")  # bubblewrap hides the graphics card
LINUX_READS = ("/etc/fonts", "/var/cache/fontconfig", "/etc/alternatives", "/etc/chromium.d", "/sys/devices/system/cpu")
# The browser speaks on descriptors 3 and 4, which Popen cannot assign.
RENUMBER = ("/bin/sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh")

Json = dict[str, Any]


class Refused(HoneError):
    """The browser did not carry out a command."""


def find_browser() -> Path | None:
    folders = (Path("/Applications"), Path.home() / "Applications") if sys.platform == "darwin" else ()
    bundled = [str(folder / f"{name}.app/Contents/MacOS/{name}") for folder in folders for name in APPLICATIONS]
    return next((Path(found) for name in (*bundled, *PROGRAMS) if (found := shutil.which(name))), None)


class DevTools:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.listener: Callable[[str, Json], None] = lambda method, event: None
        self._reader, self._writer, self._numbers = reader, writer, itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self.reading = asyncio.create_task(self._read())

    def send(self, method: str, session: str = "", **params: Any) -> int:
        message = {"id": (number := next(self._numbers)), "method": method, "params": params}
        self._writer.write(json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0")
        return number

    async def call(self, method: str, session: str = "", **params: Any) -> Json:
        answer = self._waiting[self.send(method, session, **params)] = asyncio.get_running_loop().create_future()
        await asyncio.wait([answer, self.reading], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            self.reading.result()
            raise Refused("the browser stopped")
        if "error" in answer.result():
            raise Refused(answer.result()["error"]["message"])
        return answer.result()["result"]

    async def _read(self) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            while True:
                message = json.loads((await self._reader.readuntil(b"\0"))[:-1].decode(errors="replace"))
                if "method" in message:
                    self.listener(message["method"], message.get("params", {}))
                elif answer := self._waiting.pop(message.get("id"), None):
                    answer.set_result(message)
                await asyncio.sleep(0)  # a page that floods its console must not starve the loop


def _confinement(program: Path, scratch: Path) -> list[str]:
    """Seatbelt cannot nest, so on macOS the browser's own sandbox does this job."""
    if sys.platform == "darwin":
        return []
    if not (bwrap := shutil.which("bwrap")):
        raise HoneError(f"The browser runs inside bubblewrap, which is missing. {bubblewrap.REMEDY}")
    # An installation's own folder is needed whole. Any other folder may hold the user's files.
    own = program.parent if (program.parent / "resources.pak").exists() else program
    binds = [word for path in (*bubblewrap.SYSTEM, *LINUX_READS, str(own)) for word in ("--ro-bind-try", path, path)]
    return [
        *(bwrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev", "--proc", "/proc"),
        *("--tmpfs", "/tmp", "--tmpfs", str(scratch), *binds, "--chdir", str(scratch), "--"),
    ]


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Waits for the helpers too, which would otherwise write into the profile as it is being removed."""
    helpers = []
    with suppress(psutil.Error):
        helpers = psutil.Process(process.pid).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    deadline = time.monotonic() + STOP_SECONDS
    for helper in helpers:
        with suppress(psutil.Error):
            helper.kill()
            while helper.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.002)


@contextmanager
def _running(program: Path) -> Iterator[tuple[socket.socket, IO[bytes]]]:
    """Gives its pipe and its log. Nothing here awaits, so cancellation cannot interrupt the clearing up."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hone-browser-"))).resolve()
        log = stack.enter_context(tempfile.TemporaryFile())
        ours, theirs = map(stack.enter_context, socket.socketpair())
        flags = [*FLAGS, f"--user-data-dir={scratch / 'profile'}"]
        variables = {"PATH": os.defpath, "HOME": str(scratch), "LANG": "en_US.UTF-8"}
        if sys.platform != "darwin":
            flags += SOFTWARE_GL
        if os.geteuid() == 0:  # it refuses to start as root otherwise
            flags.append("--no-sandbox")
        command = [*RENUMBER, *_confinement(program, scratch), str(program), *flags]
        process = subprocess.Popen(
            command, stdin=theirs.fileno(), stdout=log, stderr=log, cwd=scratch, env=variables, start_new_session=True
        )
        stack.callback(_kill, process)
        theirs.close()
        yield ours, log


@asynccontextmanager
async def open_tab() -> AsyncIterator[tuple[DevTools, str, str]]:
    """An empty tab in a browser of its own: the connection, the tab's session, and its main frame."""
    if not (program := find_browser()):
        raise InputError("Rendering a page needs Chrome or Chromium, and neither is installed.")
    with _running(program.resolve()) as (pipe, log):
        reader, writer = await asyncio.open_connection(sock=pipe, limit=MAX_MESSAGE)
        tools = DevTools(reader, writer)
        try:
            try:
                async with asyncio.timeout(START_SECONDS):
                    frame = (await tools.call("Target.createTarget", url="about:blank"))["targetId"]
                    session = (await tools.call("Target.attachToTarget", targetId=frame, flatten=True))["sessionId"]
                    await tools.call("Page.enable", session)  # answered only once a renderer runs
            except (Refused, TimeoutError) as error:
                log.seek(0)
                said = log.read().decode(errors="replace").strip().splitlines() or [str(error) or "it did not answer"]
                cause = next((line for line in said if "FATAL" in line), said[-1])
                raise HoneError(f"{program} did not start: {cause[:300]}") from None
            yield tools, session, frame
        finally:
            tools.reading.cancel()
            writer.transport.abort()

"""One rank's process. Its orders come on standard input, and it ends when that closes."""

import asyncio
import os
import pickle
import shutil
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from engine import mac
from engine.errors import HoneError, describe
from engine.loading import Loader
from engine.ranks.crew import GREETING, packet
from engine.ranks.team import Team
from engine.runtime import Runtime
from engine.sandbox.own import sweep
from engine.sitting import Post

T = TypeVar("T")


class Member(Team):
    def __init__(self, runtime: Runtime, out: BinaryIO, scratch: Path) -> None:
        self.runtime, self.out, self.scratch = runtime, out, scratch
        self._answers: asyncio.Queue[list[Any]] = asyncio.Queue()
        self._going = asyncio.Event()
        self._peak = 0.0

    def obey(self, order: str, *values: Any) -> None:
        if order == "work":
            self.rank, self.size, *job = values
            self._task = asyncio.create_task(self._work(*job))
        elif order == "gathered":
            self._answers.put_nowait(values[0])
        elif order == "pause":
            (self._going.clear if values[0] else self._going.set)()
        else:  # once it has begun, so that it can say that it has stopped
            asyncio.get_running_loop().call_soon(self._task.cancel)

    async def gather(self, value: T) -> list[T]:
        self._send("gather", value)
        return await self._answers.get()

    async def _work(self, address: str, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            with mac.awake():
                await self._join(address)
                post = Post(Loader(self.runtime).load, self._call, self._tell, self, self.scratch)
                self._send("done", await work(post, *arguments))
        except asyncio.CancelledError:
            self._send("done", None)
        except Exception as error:
            plain = error if type(error).__module__ == HoneError.__module__ else HoneError(describe(error))
            plain.add_note(traceback.format_exc())
            self._send("failed", plain)

    async def _join(self, address: str) -> None:
        from engine.model.ring import join

        with socket.create_server((address, 0)) as free:
            addresses = await self.gather(f"{address}:{free.getsockname()[1]}")
        await self.gather(None)  # every port has been let go
        await self.runtime.model.call(join, self.rank, addresses, self.scratch)

    async def _call(self, work: Callable[..., T], *args: Any) -> T:
        from engine.model.device import take_peak_gb

        await self._going.wait()
        result = await self.runtime.model.call(work, *args)
        self._peak = max(self._peak, take_peak_gb())
        return result

    def _tell(self, kind: str, value: Any) -> None:
        if self.rank == 0:  # the others would only say the same
            self._send(kind, value)

    def _send(self, kind: str, value: Any) -> None:
        self.out.write(packet(kind, value, self._peak))
        self.out.flush()


def main() -> None:
    out, orders = os.fdopen(os.dup(1), "wb"), sys.stdin.buffer
    os.dup2(2, 1)  # whatever a library prints must not be taken for a message
    out.write(GREETING + f"{version('hone-studio')}\n".encode())
    out.flush()
    sweep()  # the folder is named as a room is, so that the next rank removes it if this one is killed
    member = Member(runtime := Runtime(), out, Path(tempfile.mkdtemp(prefix=f"hone-room-{os.getpid()}-")))
    try:
        while size := int.from_bytes(orders.read(8)):
            runtime.loop.call_soon_threadsafe(member.obey, *pickle.loads(orders.read(size)))
    except Exception:
        traceback.print_exc()
    shutil.rmtree(member.scratch, ignore_errors=True)
    os._exit(0)  # the model thread may be in a collective that will never return


if __name__ == "__main__":
    main()

"""Starts the ranks, and passes their messages. Only gradients go between them directly, over mlx.distributed.

This process is not itself a rank: a collective whose peer has died never returns, and would take the window with it.
"""

import asyncio
import os
import pickle
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import psutil

from engine.errors import HoneError, InputError
from engine.planning.machine import usable_cores
from engine.ranks.hosts import Host

GREETING = b"hone-rank "  # a login script may have printed something before it
STOPPING_SECONDS = 30  # to finish the batch in flight and save a checkpoint


def packet(*message: Any) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(8) + data


class Crew:
    def __init__(self, hosts: Sequence[Host], hear: Callable[[str, Any], None]) -> None:
        """`hear` gets what rank 0 tells, as a kind and a value."""
        self.hosts, self.hear = hosts, hear
        self._processes: dict[int, asyncio.subprocess.Process] = {}
        self._gathered: dict[int, Any] = {}
        self._peaks: dict[int, float] = {}
        self._paused = False

    @property
    def peak_gb(self) -> float:
        """Of this machine, all its processes together."""
        ranks = sum(peak for rank, peak in self._peaks.items() if self.hosts[rank].local)
        return ranks + psutil.Process().memory_info().rss / 1e9

    async def run(self, work: Callable[..., Any], arguments: Callable[[int], tuple[Any, ...]]) -> Any:
        """Every rank awaits `work(post, *arguments(rank))`. Gives rank 0's result."""
        ranks = [asyncio.create_task(self._rank(rank, work, arguments)) for rank in range(len(self.hosts))]
        try:
            done, _ = await asyncio.wait(ranks, return_when=asyncio.FIRST_EXCEPTION)
            for error in filter(None, [task.exception() for task in ranks if task in done]):
                raise error
            return ranks[0].result()
        finally:
            self._tell("stop")
            await asyncio.wait(ranks[:1], timeout=STOPPING_SECONDS)
            for task in ranks:
                task.cancel()
            await asyncio.gather(*ranks, return_exceptions=True)

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._tell("pause", paused)

    def _tell(self, *message: Any) -> None:
        data = packet(*message)
        for process in self._processes.values():
            if process.stdin and not process.stdin.is_closing():
                process.stdin.write(data)

    async def _rank(self, rank: int, work: Callable[..., Any], arguments: Callable[[int], tuple[Any, ...]]) -> Any:
        host, pipe = self.hosts[rank], asyncio.subprocess.PIPE
        name = f"Rank {rank}" + f", on {host.ssh}," * (not host.local)
        threads = str(max(usable_cores() // sum(other.local for other in self.hosts), 1))
        with tempfile.TemporaryFile() as log:
            process = await asyncio.create_subprocess_exec(
                *host.command,
                stdin=pipe,
                stdout=pipe,
                stderr=log,
                env=os.environ | {"OPENBLAS_NUM_THREADS": threads},
                start_new_session=True,  # Ctrl-C is for this process, which then stops them in order
            )
            assert process.stdin and process.stdout
            self._processes[rank] = process
            try:
                process.stdin.write(packet("work", rank, len(self.hosts), str(host.ips[0]), work, arguments(rank)))
                process.stdin.write(packet("pause", self._paused))
                await process.stdout.readuntil(GREETING)
                if (theirs := (await process.stdout.readline()).decode().strip()) != version("hone-studio"):
                    raise InputError(f"{name} has Hone {theirs}. Install {version('hone-studio')} there.")
                return await self._listen(rank, name, process.stdout)
            except asyncio.IncompleteReadError:
                log.seek(max(log.seek(0, os.SEEK_END) - 300, 0))
                last = "".join(f" ({line})" for line in log.read().decode(errors="replace").strip().splitlines()[-1:])
                raise HoneError(f"{name} was lost{last}. The run can be resumed with any number of ranks.") from None
            finally:
                process.stdin.close()  # at which a rank tidies up and exits, whatever it was doing
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 5)
                if process.returncode is None:
                    process.kill()
                    await process.wait()

    async def _listen(self, rank: int, name: str, pipe: asyncio.StreamReader) -> Any:
        while True:
            kind, value, peak = pickle.loads(await pipe.readexactly(int.from_bytes(await pipe.readexactly(8))))
            self._peaks[rank] = peak
            if kind == "done":
                return value
            if kind == "failed":
                raise value if rank == 0 or isinstance(value, InputError) else HoneError(f"{name} failed: {value}")
            if kind != "gather":
                self.hear(kind, value)
                continue
            self._gathered[rank] = value
            if len(self._gathered) == len(self.hosts):
                self._tell("gathered", [self._gathered.pop(each) for each in range(len(self.hosts))])

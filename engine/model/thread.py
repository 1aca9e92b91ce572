"""The one thread that owns MLX. Its streams and compile cache belong to the thread that made them."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

LULL_SECONDS = 0.02  # longer than the gap between the passes of one reply


class ModelThread:
    """Serves short jobs in order of arrival."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._calls, self._last_call = 0, 0.0  # how many are under way, and when the latest ended
        self._owed = 0.0  # seconds that the last patient job took

    def serve(self) -> None:
        while job := self._jobs.get():
            self._run(*job)
            del job  # an idle thread must not keep the last job's arrays alive
        if mx := sys.modules.get("mlx.core"):
            mx.clear_streams()  # or the compile cache is destroyed without the GIL as the thread ends

    @staticmethod
    def _run(future: Future[T], work: Callable[[], T]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    async def call(self, work: Callable[..., T], *args: Any) -> T:
        self._calls += 1
        try:
            return await self._queue(work, *args)
        finally:
            self._calls, self._last_call = self._calls - 1, time.monotonic()

    async def call_patiently(self, work: Callable[..., T], *args: Any) -> T:
        """For training. Whoever is asking questions gets half the time: one pass for each batch would be a crawl."""
        deadline = time.monotonic() + self._owed
        while (now := time.monotonic()) < deadline and (self._calls or now < self._last_call + LULL_SECONDS):
            await asyncio.sleep(LULL_SECONDS)
        try:
            return await self._queue(work, *args)
        finally:
            self._owed = time.monotonic() - now

    async def _queue(self, work: Callable[..., T], *args: Any) -> T:
        future: Future[T] = Future()
        self._jobs.put((future, partial(work, *args)))
        return await asyncio.wrap_future(future)

    def stop(self) -> None:
        self._jobs.put(None)

"""The one thread that owns MLX. Its streams and compile cache belong to the thread that made them."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class ModelThread:
    """Serves short jobs in order of arrival, so a question asked during training gets every other turn."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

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
        future: Future[T] = Future()
        self._jobs.put((future, partial(work, *args)))
        return await asyncio.wrap_future(future)

    def stop(self) -> None:
        self._jobs.put(None)

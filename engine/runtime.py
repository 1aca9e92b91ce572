"""The engine's two threads: one owns MLX, and one runs the asyncio loop for episodes and tools."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from engine.model.thread import ModelThread

T = TypeVar("T")
Spawn = Callable[[Callable[[], None], str], Callable[[], Any]]  # starts a named thread, and gives a way to join it

STACK_BYTES = 16 * 2**20  # macOS gives a thread 512 KB, which a deep backward pass could overrun


def plain_thread(work: Callable[[], None], name: str) -> Callable[[], Any]:
    threading.stack_size(STACK_BYTES)
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread.join


async def together(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error ends the rest, and waits while they tidy up."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work) for work in works]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


class Runtime:
    def __init__(self, spawn: Spawn = plain_thread) -> None:
        self.model = ModelThread()
        self.loop = asyncio.new_event_loop()
        self._joins = [spawn(self.model.serve, "hone-model"), spawn(self.loop.run_forever, "hone-loop")]

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """From any thread. Cancelling the future cancels the work."""
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def close(self) -> None:
        """Cancels whatever is under way, and waits while it saves its checkpoint."""
        self.submit(self._wind_down()).result()
        self.model.stop()
        self._joins[0]()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._joins[1]()
        self.loop.close()

    async def _wind_down(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.loop.shutdown_default_executor()

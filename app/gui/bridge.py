"""The window's one way to the engine. It never waits: work goes out, and plain values come back as signals."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from PySide6.QtCore import QObject, Qt, QThread, Signal

from engine import events
from engine.runtime import STACK_BYTES, Runtime
from engine.wording import duration

if TYPE_CHECKING:
    from engine.studio import Studio

T = TypeVar("T")


class Worker(QThread):
    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__()
        self.work = work

    def run(self) -> None:
        self.work()


def qt_thread(work: Callable[[], None], name: str) -> Callable[[], Any]:
    thread = Worker(work)
    thread.setObjectName(name)
    thread.setStackSize(STACK_BYTES)
    thread.start()
    return lambda: thread.wait()  # a closure, which keeps the thread alive


@dataclass
class Live:
    """A run that this process is working on."""

    state: str = "queued"
    progress: events.Progress | None = None
    download: events.Downloading | None = None

    @property
    def badge(self) -> str:
        """For the Dock icon: the time left."""
        if self.state != "working" or not self.progress:
            return "‖" if self.state == "paused" else "…"
        minutes = max(round((self.progress.seconds_left or 0) / 60), 1)
        return f"{minutes} min" if minutes < 100 else f"{round(minutes / 60)} h"

    def __str__(self) -> str:
        if self.state == "downloading" and self.download:
            return f"Downloading the model, {self.download.done / self.download.total:.0%}"
        if self.state != "working" or not self.progress:
            return {"queued": "Queued", "paused": "Paused", "downloading": "Downloading the model"}.get(
                self.state, "Loading the model"
            )
        left = f", about {duration(self.progress.seconds_left)} left" if self.progress.seconds_left else ""
        return f"{events.PHASE_NAMES[self.progress.phase]}: {self.progress.done} of {self.progress.total}{left}"


class Bridge(QObject):
    run_event = Signal(str, object)
    runs_changed = Signal()  # one was added, ended, renamed or deleted
    failed = Signal(object)  # an exception that nobody handled
    _arrived = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[str, Live] = {}
        self._latest: dict[Hashable, Future[Any]] = {}
        self._closed = False
        self._arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self._runtime = Runtime(qt_thread)
        self._shown = threading.Event()  # until then, the engine's imports would hold up the window's own
        self.post(self._shown.set)
        self._studio = self._runtime.submit(asyncio.to_thread(self._open))

    def ask(
        self,
        work: Callable[["Studio"], Awaitable[T]],
        then: Callable[[T], Any] | None = None,
        key: Hashable = None,
        otherwise: Callable[[BaseException], Any] | None = None,
    ) -> None:
        """Runs a coroutine in the engine, and `then` here. A later request with the same key cancels this one."""

        async def run() -> T:
            return await work(await asyncio.shield(asyncio.wrap_future(self._studio)))

        def finish() -> None:
            if future.cancelled() or (key is not None and self._latest.get(key) is not future):
                return
            self._latest.pop(key, None)
            if error := future.exception():
                (otherwise or self.failed.emit)(error)
            elif then:
                then(future.result())

        if not self._closed:
            self.cancel(key)
            future = self._runtime.submit(run())
            if key is not None:
                self._latest[key] = future
            future.add_done_callback(lambda _: self.post(finish))

    def read(
        self,
        work: Callable[["Studio"], T],
        then: Callable[[T], Any] | None = None,
        key: Hashable = None,
        otherwise: Callable[[BaseException], Any] | None = None,
    ) -> None:
        """The same for work that blocks: files, queries and the network."""
        self.ask(lambda studio: asyncio.to_thread(work, studio), then, key, otherwise)

    def cancel(self, key: Hashable) -> None:
        if future := self._latest.pop(key, None):
            future.cancel()

    def busy(self, key: Hashable) -> bool:
        return key in self._latest

    def post(self, action: Callable[[], Any]) -> None:
        """From any thread, to be done on the window's."""
        self._arrived.emit(action)

    def close(self) -> None:
        """Runs under way save their checkpoints first."""
        if not self._closed:
            self._closed = True
            self._shown.set()
            error = self._studio.exception()
            if not error:
                self._runtime.submit(self._studio.result().stop_serving()).result()
            self._runtime.close()
            if not error:
                self._studio.result().store.close()

    def _open(self) -> "Studio":
        self._shown.wait()
        from engine.store.runs import Store  # imported here, so that the window does not wait for them
        from engine.studio import Studio

        studio = Studio(self._runtime, Store())
        studio.listeners.append(lambda run_id, event: self.post(lambda: self._hear(run_id, event)))
        return studio

    def _deliver(self, action: Callable[[], Any]) -> None:
        if not self._closed:
            action()

    def _hear(self, run_id: str, event: events.Event) -> None:
        match event:
            case events.Activity(state):
                self.live.setdefault(run_id, Live()).state = state
            case events.Progress():
                self.live[run_id].progress = event
            case events.Downloading() if run_id in self.live:
                self.live[run_id].download = event
            case events.Ended():
                del self.live[run_id]
        self.run_event.emit(run_id, event)
        if isinstance(event, events.Activity | events.Scored | events.Ended):
            self.runs_changed.emit()

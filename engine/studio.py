"""What the window and the command line can ask for. Every coroutine here runs on the runtime's loop."""

import asyncio
import shutil
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from engine.assistant.records import Shelves
from engine.candidate import is_trained, resolve
from engine.config import RunConfig
from engine.errors import HoneError, InputError, describe
from engine.events import Event, Listener
from engine.hub.catalogue import Entry, catalogue
from engine.job import Job
from engine.loading import Loader
from engine.manifest import change_ranks, create_run_folder, prune
from engine.packs.library import Listing, list_packs
from engine.paths import run_dir
from engine.planning.machine import Machine, detect
from engine.planning.preflight import Preflight, Ready, check_machine, preflight
from engine.report import Report
from engine.rounds import go_on_from
from engine.runtime import Runtime
from engine.serve.desk import Desks
from engine.settings import load_settings
from engine.store.runs import Store, claim, new_run_id

if TYPE_CHECKING:
    from engine.serve.server import Server


class Studio:
    def __init__(self, runtime: Runtime, store: Store) -> None:
        self.runtime, self.store = runtime, store
        self.listeners: list[Listener] = []  # called on the loop's thread, after the store
        self.server: Server | None = None
        self._switching = asyncio.Lock()
        self._jobs: dict[str, tuple[Job, asyncio.Task[None]]] = {}
        self._turn = asyncio.Lock()  # one run trains at a time; the others wait in order
        self.load = Loader(runtime).load
        self.desks, self.shelves = Desks(self), Shelves(store.engine)

    async def machine(self) -> Machine:
        return await self.runtime.model.call(detect)

    async def packs(self) -> list[Listing]:
        return await asyncio.to_thread(list_packs)

    async def models(self) -> list[Entry]:
        return await asyncio.to_thread(catalogue, await self.machine())

    async def preflight(self, config: RunConfig) -> Preflight:
        config = config.model_copy(update={"memory_gb": config.memory_gb or load_settings().memory_gb})
        machine = await self.machine()

        def check() -> Preflight:
            if not is_trained(self.store, config.model):
                return preflight(config, machine)
            source = resolve(self.store, config.model)
            settled, start = go_on_from(source, config)
            return preflight(settled, machine, source.files, start)

        return await asyncio.to_thread(check)

    async def start(self, ready: Ready) -> str:
        """Queues a run, and gives its id."""
        run_id = new_run_id()
        lock = claim(run_id)
        try:
            create_run_folder(run_id, ready)
            self.store.create(run_id, ready.config, ready.pack.info.name, ready.start.round if ready.start else 1)
        except Exception as error:
            lock.release()
            shutil.rmtree(run_dir(run_id), ignore_errors=True)
            raise HoneError(describe(error)) from error
        return await self._launch(run_id, lock.release)

    async def recover(self) -> list[Report]:
        """The runs that a crash cut short, newest first. One just after a run's end may have left its checkpoints."""

        def look() -> list[Report]:
            reports = self.store.reports()
            for report in (report for report in reports if report.status == "finished"):
                prune(report.id, report.status)
            return [report for report in reports if report.status == "interrupted"]

        return await asyncio.to_thread(look)

    async def resume(self, run_id: str, ranks: int = 0, hostfile: str = "") -> str:
        """With the ranks that it had, unless others are named."""
        report = self.store.report(run_id)
        if report.status == "finished":
            raise InputError(f"The run {report.id} has finished, so there is nothing to resume.")
        check_machine(await self.machine()).refuse_failures()
        lock = claim(report.id)
        try:
            if ranks or hostfile:
                self.store.set_config(report.id, change_ranks(report.id, ranks, hostfile))
        except Exception:
            lock.release()
            raise
        return await self._launch(report.id, lock.release)

    async def wait(self, run_id: str) -> Report:
        """Until the run ends, however it does; bad input that only loading the model showed is raised."""
        if run_id in self._jobs:
            job, task = self._jobs[run_id]
            await asyncio.shield(task)
            # If not even its failure could be stored, the report would not say why it ended.
            if job.error and (isinstance(job.error, InputError) or not self.store.report(run_id).error):
                raise job.error if isinstance(job.error, HoneError) else HoneError(describe(job.error))
        return self.store.report(run_id)

    async def pause(self, run_id: str, paused: bool) -> None:
        if run_id in self._jobs:
            self._jobs[run_id][0].pause(paused)

    async def cancel(self, run_id: str) -> Report:
        """Returns once the checkpoint is saved."""
        if run_id in self._jobs and not (task := self._jobs[run_id][1]).cancelling():
            task.cancel()
        return await self.wait(run_id)

    async def serve(self, host: str, port: int, default_model: str = "") -> "Server":
        async with self._switching:
            if self.server is None:
                module = await asyncio.to_thread(import_module, "engine.serve.server")  # FastAPI takes a while
                self.server = await module.open_server(self, host, port, default_model)
            assert self.server
            return self.server

    async def stop_serving(self) -> None:
        async with self._switching:
            if self.server:
                await self.server.close()
            self.server = None

    async def _launch(self, run_id: str, release: Callable[[], None]) -> str:
        def emit(event: Event) -> None:
            try:
                self.store.record(run_id, event)
            finally:  # with the disk full, the user must still hear that the run has ended
                for listener in self.listeners:
                    listener(run_id, event)

        async def work() -> None:
            try:
                await job.run(self._turn)
            finally:
                release()

        job = Job(run_id, self.store, self.load, self.runtime.model.call_patiently, emit)
        self._jobs[run_id] = (job, asyncio.create_task(work()))
        await asyncio.sleep(0)  # let it begin, so that a cancel finds it able to say so
        return run_id

"""One sitting of a run: its clock, its pause switch, and the turn from exceptions to a final event."""

import asyncio
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from engine import mac
from engine.envs.harnesses import SHELL
from engine.episode import STAGES, Episode, Stage
from engine.errors import describe
from engine.events import Activity, Downloading, Emit, Ended, Episodes, Event, Logged, Measured, Phase, Progress, Spent
from engine.hub.download import download
from engine.hub.files import find_model
from engine.manifest import Manifest, prune, read_manifest
from engine.paths import run_dir
from engine.planning.duration import Forecast, phase_work, record_speed, tokens_per_second
from engine.planning.ranks import speed_up
from engine.ranks.crew import Crew
from engine.ranks.hosts import hosts_of
from engine.rounds import probe_uses, same_starts
from engine.sitting import Load, Post, archive, sit
from engine.store.runs import Store
from engine.store.traces import Filter
from engine.training.notices import Notices

if TYPE_CHECKING:
    from engine.training.model import Call

STRAIN_SECONDS = 5

T = TypeVar("T")


class Job:
    def __init__(self, run_id: str, store: Store, load: Load, call: "Call", emit: Emit) -> None:
        self.run_id, self.store, self.load, self._call, self._emit = run_id, store, load, call, emit
        before = store.report(run_id)
        self.spent = Spent(before.seconds, before.peak_gb, before.rl_steps_done)
        self.error: Exception | None = None
        self._since: float | None = None  # when the clock last ticked; None while queued or paused
        self._going = asyncio.Event()
        self._going.set()
        self._notices = Notices()
        self._awake = ExitStack()
        self._crew: Crew | None = None

    async def run(self, turn: asyncio.Lock) -> None:
        try:
            self.emit(Activity("queued"))
            async with turn:
                with self._awake:
                    watching = asyncio.create_task(self._mind_the_machine())
                    self._awake.enter_context(mac.awake())
                    try:
                        await self._work()
                    finally:
                        watching.cancel()
            ending = Ended("finished")
        except asyncio.CancelledError:
            ending = Ended("cancelled")
        except Exception as error:
            self.error = error
            ending = Ended("failed", describe(error), traceback.format_exc())
        self._tick()
        self._since = None
        self._going.set()
        try:
            with suppress(Exception):  # on a full disk the ending matters more
                self.emit(self.spent)
            self.emit(ending)
        except Exception as error:
            self.error = self.error or error
        else:
            prune(self.run_id, ending.status)

    def pause(self, paused: bool) -> None:
        """The step in flight finishes; the next one waits."""
        if self._since is None and self._going.is_set():
            return  # not started yet, or over
        self._tick()
        self._since = None if paused else time.monotonic()
        (self._going.clear if paused else self._going.set)()
        if self._crew:
            self._crew.pause(paused)
        self._awake.close()  # a paused run lets the Mac sleep
        if not paused:
            self._awake.enter_context(mac.awake())
        self.emit(Activity("paused" if paused else "working"))

    async def _mind_the_machine(self) -> None:
        """Pauses while the machine is in trouble. The user's own pause stays, and their Continue is obeyed."""
        before, ours = "", False
        while True:
            await asyncio.sleep(STRAIN_SECONDS)
            ours &= not self._going.is_set()
            if (trouble := mac.strain()) and not before and self._since is not None:
                from engine.model.device import give_back_memory

                self.emit(Logged(f"Paused, because {trouble}. It goes on by itself when that has passed.", notice=True))
                self.pause(ours := True)
                before = trouble
                await self._call(give_back_memory)
            elif not trouble:
                if ours:
                    self.pause(False)
                before = ""

    def emit(self, event: Event) -> None:
        self._emit(event)
        if isinstance(event, Measured):
            for notice in self._notices.see(event):
                self._emit(notice)

    async def _work(self) -> None:
        self._started = time.monotonic()
        manifest = await asyncio.to_thread(read_manifest, self.run_id)
        config, folder = manifest.config, run_dir(self.run_id)
        hosts = hosts_of(config.ranks, config.hostfile)
        files = await asyncio.to_thread(find_model, manifest.base_model, manifest.model_revision)
        if not files.installed:
            self.emit(Activity("downloading"))
            await download(files, lambda done, total: self.emit(Downloading(done, total)))
            self._started = time.monotonic()
        self.emit(Activity("loading"))
        gain = speed_up(hosts)
        speed = gain * tokens_per_second(files.name, files.shape, manifest.hardware)
        self._forecast = Forecast(phase_work(config, files.shape, manifest.workload), speed)
        scored = {stage: self._probe(self.run_id, stage) for stage in STAGES}
        scored["base"] = scored["base"] or self._borrow_base(manifest)
        uses = probe_uses(self.store, self.run_id, manifest)
        if len(hosts) == 1:
            await sit(Post(self.load, self._call_unless_paused, self._hear), folder, scored, uses)
        else:
            copy, self._crew = await asyncio.to_thread(archive, folder), Crew(hosts, self._hear)
            await self._crew.run(sit, lambda rank: (copy if rank else folder, scored, uses))
        usual = config.weights == "auto" and config.episode.harness == SHELL  # a harness's own time is not the model's
        if usual and (not config.rl.enabled or self.spent.rl_steps_done == config.rl.steps):
            with suppress(OSError):  # the run is no worse for it
                record_speed(files.name, self._forecast.total / self.spent.seconds / gain)

    async def _call_unless_paused(self, work: Callable[..., T], *args: Any) -> T:
        from engine.model.device import take_peak_gb

        await self._going.wait()
        result = await self._call(work, *args)
        self._note_peak(take_peak_gb())
        return result

    def _hear(self, kind: str, value: Any) -> None:
        if self._crew:
            self._note_peak(self._crew.peak_gb)
        if value == Activity("working"):
            self._since = self._started
        if kind == "progress":
            self._progress(*value)
        else:
            self.emit(value)

    def _note_peak(self, gb: float) -> None:
        self.spent = replace(self.spent, peak_gb=max(self.spent.peak_gb, round(gb, 2)))

    def _probe(self, run_id: str, stage: Stage) -> list[Episode]:
        return [trace.episode for trace in self.store.traces.each(Filter(run_id, stage, "probe"))]

    def _borrow_base(self, manifest: Manifest) -> list[Episode]:
        for other, stage in same_starts(self.store, manifest):
            episodes = self._probe(other, stage)
            if episodes and all(episode.outcome for episode in episodes):
                self.emit(Episodes("base", "probe", 0, tuple(episodes)))
                self.emit(Logged(f"The starting model was scored on this probe as {other}:{stage}, which stands."))
                self._forecast.skip("base-eval")
                return episodes
        return []

    def _progress(self, phase: Phase, done: int, total: int) -> None:
        self._tick()
        if phase == "rl":
            self.spent = replace(self.spent, rl_steps_done=done)
        if phase in ("sft", "rl") or done == total:
            self.emit(self.spent)
        left = 0.0 if phase == "gate" else self._forecast.left(phase, done / total, self.spent.seconds)
        self.emit(Progress(phase, done, total, left))

    def _tick(self) -> None:
        if self._since is not None:
            now = time.monotonic()
            self.spent, self._since = replace(self.spent, seconds=self.spent.seconds + now - self._since), now

"""Run: where it is, how it is going, and what it found."""

from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QPlainTextEdit, QSlider, QTabWidget

from app.gui.exporting import ExportButton
from app.gui.pages.page import Page
from app.gui.theme import SERIES
from app.gui.widgets.basics import button, column, delayed, having, holder, label, row, scrolling, title
from app.gui.widgets.plot import Plot, Series
from app.gui.widgets.results import Results
from app.gui.widgets.stage_strip import StageStrip
from engine import events
from engine.candidate import standing_stage
from engine.config import RunConfig
from engine.episode import STAGE_NAMES, Stage
from engine.events import PHASE_NAMES, SCORING, Phase
from engine.report import Report
from engine.store.runs import Curves, LogLine
from engine.wording import CURVES, part_name, spent

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

TABS = {
    "Learning": ("reward", "loss", "held_out", "length"),
    "Health": ("kl", "entropy", "no_signal", "ratio_gap"),
    "Machine": ("tokens_per_second", "memory_gb"),
}
DOING: dict[Phase, str] = {
    "base-eval": "Testing the untrained model, to have something to beat.",
    "sft": "The model is learning to imitate worked examples.",
    "sft-eval": "Testing what the examples taught it.",
    "rl": "It tries each task several times, and moves towards its better attempts.",
    "rl-eval": "Testing what practice taught it.",
    "gate": "Deciding what to release.",
}


class Facts(NamedTuple):
    report: Report
    config: RunConfig
    log: list[LogLine]
    standing: Stage | None


class RunPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.run_id = ""
        self.facts: Facts | None = None
        self.curves: Curves = {}
        self.early: list[events.Measured] = []  # heard while the stored curves were being read
        self.name, self.subtitle, self.status = title(), label(kind="muted"), label()
        self.pause = button("Pause", lambda: window.pause(self.run_id))
        self.cancel = button("Cancel", lambda: window.cancel(self.run_id))
        self.resume = button("Resume", lambda: window.resume(self.run_id))
        self.try_it = button("Try It", lambda: window.open("Playground"))
        self.further = button("Train Further…", self._train_further)
        self.export = ExportButton(window)
        self.strip, self.results = StageStrip(), Results()

        self.plots = {name: Plot(curve.title, curve.meaning) for name, curve in CURVES.items()}
        self.tabs = having(QTabWidget(), accessibleName="Curves and log", documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        for tab, names in TABS.items():
            grid = QGridLayout()
            grid.setContentsMargins(0, 8, 0, 0)
            for at, name in enumerate(names):
                grid.addWidget(self.plots[name], at % 2 if len(names) == 2 else at // 2, at % 2 * (len(names) > 2))
                self.plots[name].clicked.connect(lambda stage, step, name=name: self._open_step(name, stage, step))
            self.tabs.addTab(holder(grid), tab)
        self.log = having(QPlainTextEdit(), readOnly=True, accessibleName="Log", objectName="reader")
        self.tabs.addTab(holder(column(self.log, margin=0)), "Log")
        self.smoothing = having(
            QSlider(Qt.Orientation.Horizontal), accessibleName="Smoothing", maximum=100, value=40, maximumWidth=130
        )
        hint = label("Click a point to open that step’s episodes.", "muted", 0.9, wrap=False)
        curves = column(self.tabs, row(hint, None, label("Smoothing", "muted", 0.9, wrap=False), self.smoothing))
        side = scrolling(column(self.results))
        side.setFixedWidth(50 * self.fontMetrics().horizontalAdvance("0"))

        heading = column(self.name, self.subtitle, spacing=0)
        body = row(curves, side, grow=curves, spacing=14)
        header = row(
            heading, self.pause, self.cancel, self.resume, self.further, self.export, self.try_it, grow=heading
        )
        empty = ("No run yet", "Start one, and watch it learn here.")
        self.lay_out(column(header, self.strip, self.status, body, grow=body), empty)
        self._redraw = delayed(self, 250, self._draw)
        self.tabs.currentChanged.connect(self._draw)
        self.smoothing.valueChanged.connect(self._draw)
        self.bridge.run_event.connect(self._hear)
        window.runs_updated.connect(self._follow)

    def refresh(self) -> None:
        self._follow()
        self._draw()

    def restyle(self) -> None:
        self._draw()

    def _follow(self) -> None:
        self.show_empty(not self.app.run_id)
        if self.app.run_id != self.run_id:
            self.run_id, self.facts, self.curves = self.app.run_id, None, {}
            self._load()
        elif self.run_id in self.bridge.live:
            self._load_facts()
        else:  # it has just ended, or another process has it and no events come here
            self._load()

    def _load(self) -> None:
        if run_id := self.run_id:
            self.early = []
            self.bridge.read(lambda studio: studio.store.curves(run_id), self._show_curves, (self, "curves"))
            self._load_facts()

    def _load_facts(self) -> None:
        def read(studio: "Studio") -> Facts:
            report = studio.store.report(run_id)
            return Facts(report, studio.store.config(run_id), studio.store.log(run_id), standing_stage(report))

        if run_id := self.run_id:  # which may have been deleted from elsewhere
            self.bridge.read(read, self._show_facts, (self, "facts"), lambda _: self.bridge.runs_changed.emit())

    def _hear(self, run_id: str, event: events.Event) -> None:
        if run_id != self.run_id:
            return
        if isinstance(event, events.Measured):
            if self.bridge.busy((self, "curves")):
                self.early.append(event)
            self._merge(event)
        elif isinstance(event, events.Logged):
            self._load_facts()
        self._show_status()

    def _merge(self, event: events.Measured) -> None:
        for name, value in event.values.items():
            steps, values = self.curves.setdefault((event.stage, name), ([], []))
            at = bisect_left(steps, event.step)
            end = at + (steps[at : at + 1] == [event.step])  # a resumed run repeats its last steps
            steps[at:end], values[at:end] = [event.step], [value]
        if not self._redraw.isActive():
            self._redraw.start()

    def _show_curves(self, curves: Curves) -> None:
        self.curves = curves
        for event in self.early:
            self._merge(event)
        self._draw()
        self._show_status()

    def _show_facts(self, facts: Facts) -> None:
        self.facts, report = facts, facts.report
        self.name.setText(report.name)
        self.subtitle.setText(f"{report.model} · {report.created.astimezone():%d %b %Y, %H:%M} · {report.id}")
        self.results.show_report(report, [line.text for line in facts.log if line.notice])
        self.log.setPlainText("\n".join(f"{line.time.astimezone():%H:%M:%S}  {line.text}" for line in facts.log))
        self.log.moveCursor(self.log.textCursor().MoveOperation.End)
        self._show_status()

    def _show_status(self) -> None:
        if not self.facts:
            return
        report, config, _, standing = self.facts
        live = self.bridge.live.get(self.run_id)
        progress = live.progress if live else None
        skipped = [stage for stage in ("sft", "rl") if not getattr(config, stage).enabled]
        phases = [phase for phase in PHASE_NAMES if phase.split("-")[0] not in skipped]
        reached = max((phases.index(SCORING[stage]) + 1 for stage in report.scoreboard), default=0)
        reached = len(phases) if report.status == "finished" else phases.index(progress.phase) if progress else reached
        fractions = {phase: float(at < reached) for at, phase in enumerate(phases)}
        if progress:
            fractions[progress.phase] = progress.done / progress.total
        elif fractions.get("rl") == 0:
            fractions["rl"] = report.rl_steps_done / config.rl.steps
        self.strip.show_phases(fractions, progress.phase if progress else None)

        if live:
            self.status.setText(f"{live}. {DOING[progress.phase] if progress and live.state == 'working' else ''}")
        elif report.status == "running":
            self.status.setText("Running from the command line.")
        else:
            self.status.setText(spent(report))
        self.pause.setText("Continue" if live and live.state == "paused" else "Pause")
        self.pause.setAccessibleName(self.pause.text())
        self.pause.setVisible(bool(live and live.state in ("working", "paused")))
        self.cancel.setVisible(bool(live))
        self.resume.setVisible(not live and report.status not in ("running", "finished"))
        for onward in (self.further, self.export):
            onward.setVisible(bool(standing) and report.status == "finished")
        self.try_it.setVisible("sft" in report.scoreboard or "rl" in report.scoreboard)

    def _train_further(self) -> None:
        if self.facts:
            self.app.open("New Run").go_on_from(self.run_id, self.facts.config)

    def _draw(self) -> None:
        for name, plot in self.plots.items():
            if plot.isVisible():
                plot.show_series(self._series(name), self.smoothing.value() / 100, CURVES[name].share)

    def _series(self, name: str) -> list[Series]:
        stages, colour = CURVES[name].stages, {"sft": "purple", "rl": "accent"}
        sft_steps = self.curves.get(("sft", "loss"), ([0], []))[0][-1] if "sft" in stages else 0
        series = [
            Series(STAGE_NAMES[stage], colour[stage], stage, *self.curves[stage, name], sft_steps * (stage == "rl"))
            for stage in stages
            if (stage, name) in self.curves
        ]
        if series and name == "reward":
            parts = [key for _, key in self.curves if key.startswith("reward_")]
            parts.sort(key=lambda key: (self.curves["rl", key][1][0] < 0, key))  # what is earned, then what is lost
            series = [Series("Total", "accent", "rl", *self.curves["rl", name])]
            for at, key in enumerate(parts):
                colour_name = SERIES[1 + at % (len(SERIES) - 1)]
                series.append(
                    Series(
                        part_name(key.removeprefix("reward_")), colour_name, "rl", *self.curves["rl", key], minor=True
                    )
                )
        return series

    def _open_step(self, name: str, stage: Stage, step: int) -> None:
        if name == "held_out" and not step:  # RL's starting point is SFT's check
            self.app.show_traces("sft", "eval", None)
        elif name == "held_out":
            self.app.show_traces(stage, "eval", step)
        else:
            self.app.show_traces(stage, "train", step if stage == "rl" else None)

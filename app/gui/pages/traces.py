"""Traces: every stored episode, a page at a time, and why it scored as it did."""

from dataclasses import replace
from typing import TYPE_CHECKING, get_args

from PySide6.QtCore import QLocale
from PySide6.QtGui import QDoubleValidator, QIntValidator
from PySide6.QtWidgets import QCheckBox, QLineEdit, QMenu, QPushButton, QTabWidget

from app.gui import dialogs
from app.gui.pages.page import Page, RunChooser
from app.gui.widgets.basics import (
    choice,
    column,
    delayed,
    field,
    having,
    holder,
    label,
    refill,
    row,
    split,
    title,
)
from app.gui.widgets.episodes import EpisodeView, SideBySide
from app.gui.widgets.rows import Column, Rows
from engine.episode import STAGE_NAMES, Split, Stage
from engine.harbor.atif import export_atif
from engine.store.traces import Filter, Result, Summary, Trace

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

PAGE = 200
KINDS = [("All episodes", None), ("Training", "train"), ("Held-out checks", "eval"), ("Probe", "probe")]
CHANGES = [("Tasks that RL fixed", "fixed"), ("Tasks that RL broke", "broke")]
RESULT_COLOURS = {"success": "good", "wrong": "bad", "failure": "purple"}
COLUMNS = [
    Column("Stage", lambda e: f"{STAGE_NAMES[e.stage]} {e.split}", 9),
    Column("Step", lambda e: e.step or "", 4),
    Column("Question", lambda e: e.question),
    Column("Gold", lambda e: e.gold, 11),
    Column("Answered", lambda e: e.answer, 11),
    Column("Outcome", lambda e: e.result.capitalize(), 12, lambda e: RESULT_COLOURS.get(e.result, "warn")),
    Column("Reward", lambda e: "" if e.reward is None else f"{e.reward:.2f}", 7),
]


class TracesPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.wanted: Filter | None = None
        self.run = RunChooser(window)
        self.search = field("Search", "Search questions, calls, results and replies")
        self.kind = choice("Kind", KINDS + CHANGES)
        self.stage = choice("Stage", [("Any stage", None), *((name, stage) for stage, name in STAGE_NAMES.items())])
        self.result = choice("Outcome", [("Any outcome", None), *((r.capitalize(), r) for r in get_args(Result))])
        self.gold = choice("Class", [("Any class", None)])
        self.step, self.least, self.most = (
            field("Step"),
            field("Least reward", "Reward ≥"),
            field("Most reward", "Reward ≤"),
        )
        self.step.setValidator(QIntValidator(0, 10**8, self))
        for line in (self.least, self.most):
            line.setValidator(QDoubleValidator(self))
        self.menus, self.lines = (self.kind, self.stage, self.result, self.gold), (self.step, self.least, self.most)
        for line in self.lines:
            line.setFixedWidth(88)

        self.table, self.total = Rows("Episodes", COLUMNS), label(kind="muted", wrap=False)
        self.episode = EpisodeView("Episode", "Select an episode to see each step, and why it scored as it did.")
        self.instructions = having(QCheckBox("Show the instructions"), accessibleName="Show the instructions")
        self.group, self.across = SideBySide("Group"), SideBySide("Across stages")
        self.tabs = having(QTabWidget(), accessibleName="Views of the episode", documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        for name, parts in (
            ("Episode", (self.episode, self.instructions)),
            ("Group", (self.group,)),
            ("Across Stages", (self.across,)),
        ):
            self.tabs.addTab(holder(layout := column(*parts)), name)
            layout.setContentsMargins(0, 8, 0, 0)
        self.body = split(self.table, self.tabs, (2, 5), vertical=True)
        self.export = having(QPushButton("Export"), accessibleName="Export", menu=QMenu(self))
        self.export.menu().addAction("As JSON Lines…", self._export)
        self.export.menu().addAction("As ATIF, for Harbor…", self._export_atif)
        header = row(title("Traces"), None, self.total, self.run.menu, self.export)
        filters = row(self.search, *self.menus, *self.lines, grow=self.search, spacing=6)
        empty = ("No episodes yet", "Every demonstration, rollout and test of a run can be opened here.")
        self.lay_out(column(header, filters, self.body, grow=self.body), empty)

        typed = delayed(self, 120, self._load)
        for line in (self.search, *self.lines):
            line.textEdited.connect(lambda: typed.start())
        for menu in self.menus:
            menu.activated.connect(self._load)
        self.table.chosen.connect(self._open)
        self.tabs.currentChanged.connect(self._open)
        self.instructions.toggled.connect(self._open)
        window.runs_updated.connect(self.refresh_if_shown)

    def refresh(self) -> None:
        report = self.run.sync()
        self.show_empty(report is None)
        if report:
            self.bridge.read(
                lambda studio: studio.store.traces.classes(report.id), self._show_classes, (self, "classes")
            )
            if self._filter() != self.wanted or not self.table.rows:
                self._load()
            else:  # the run may have added some; the list and its selection stay
                self._count()
                self.table.source.more = self._fetch

    def restyle(self) -> None:
        self._open()

    def show_step(self, stage: Stage, split: Split, step: int | None) -> None:
        for line in (self.search, *self.lines):
            line.clear()
        for menu, value in zip(self.menus, (split, stage, None, None), strict=True):
            menu.setCurrentIndex(max(menu.findData(value), 0))
        self.step.setText(str(step or ""))
        self._load()

    def _show_classes(self, classes: list[str]) -> None:
        refill(self.gold, [("Any class", None), *((name, name) for name in classes)])
        if self._filter() != self.wanted:
            self._load()

    def _filter(self) -> Filter:
        kind = self.kind.currentData()
        change = kind if kind in ("fixed", "broke") else None
        step = _number(self.step)
        return Filter(
            self.app.run_id,
            stage=self.stage.currentData(),
            split=None if change else kind,
            step=None if step is None else int(step),
            gold=self.gold.currentData(),
            result=self.result.currentData(),
            min_reward=_number(self.least),
            max_reward=_number(self.most),
            text=self.search.text(),
            change=change,
        )

    def _load(self) -> None:
        self.wanted = wanted = self._filter()

        def show(page: list[Summary]) -> None:
            self.table.show_rows(page, select=lambda summary: summary is page[0])
            self.table.source.more = self._fetch if len(page) == PAGE else None
            self._count()

        self.bridge.read(lambda studio: studio.store.traces.page(wanted, limit=PAGE), show, (self, "page"))

    def _fetch(self) -> None:
        def add(page: list[Summary]) -> None:
            self.table.add_rows(page)
            self.table.source.more = self._fetch if len(page) == PAGE else None

        if (wanted := self.wanted) and not self.bridge.busy((self, "page")):
            after = self.table.rows[-1].id
            self.bridge.read(lambda studio: studio.store.traces.page(wanted, after, PAGE), add, (self, "page"))

    def _count(self) -> None:
        def show(count: int) -> None:
            self.total.setText(
                f"{count:,} episode{'s' * (count != 1)}" if count else "No episode matches these filters."
            )
            self.export.setEnabled(count > 0)

        if wanted := self.wanted:
            self.bridge.read(lambda studio: studio.store.traces.count(wanted), show, (self, "count"))

    def _open(self) -> None:
        chosen = next(iter(self.table.selected), None)
        self.tabs.setTabEnabled(1, bool(chosen and chosen.advantage is not None))
        self.tabs.setTabEnabled(2, bool(chosen and chosen.split != "train"))
        if not chosen or not self.wanted:
            self.bridge.cancel((self, "open"))
            return self.episode.clear()
        view, task = self.tabs.currentIndex(), Filter(self.wanted.run_id, task_id=chosen.task_id)
        related = replace(task, stage="rl", step=chosen.step) if view == 1 else task

        def read(studio: "Studio") -> list[Trace]:
            traces = studio.store.traces
            return traces.open(traces.page(related, limit=64) if view else [chosen])

        return self.bridge.read(read, lambda traces: self._show(view, traces), (self, "open"))

    def _show(self, view: int, traces: list[Trace]) -> None:
        if view == 1:
            ranked = sorted(traces, key=lambda trace: -(trace.summary.advantage or 0))
            self.group.show_episodes([(f"Advantage {where.advantage:+.2f}", episode) for where, episode in ranked])
        elif view == 2:
            titles = [STAGE_NAMES[where.stage] + (f", step {where.step}" if where.step else "") for where, _ in traces]
            self.across.show_episodes([(name, trace.episode) for name, trace in zip(titles, traces, strict=True)])
        for _, episode in traces[:1] if not view else ():
            self.episode.show_episode(episode.messages, episode, instructions=self.instructions.isChecked())

    def _export(self) -> None:
        wanted = self._filter()
        name = f"hone-{wanted.run_id}.jsonl"
        dialogs.ask_save_path(self, name, lambda path: self.bridge.read(lambda s: s.store.traces.export(wanted, path)))

    def _export_atif(self) -> None:
        wanted = self._filter()
        name = f"hone-{wanted.run_id}-atif"
        dialogs.ask_save_path(self, name, lambda path: self.bridge.read(lambda s: export_atif(s.store, wanted, path)))


def _number(line: QLineEdit) -> float | None:
    value, valid = QLocale().toDouble(line.text())
    return value if valid else None

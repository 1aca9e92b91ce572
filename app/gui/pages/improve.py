"""Improve: every attempt and decision of test-time learning and of scenes, and the notes that failures left."""

from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QTabWidget

from app.gui import dialogs
from app.gui.assistant.sheets import ImproveSheet, LearnSheet, SceneSheet
from app.gui.pages.page import Page
from app.gui.theme import colours
from app.gui.widgets.basics import button, column, having, holder, label, row, split, title
from app.gui.widgets.episodes import EpisodeView
from app.gui.widgets.rows import Column, Rows
from app.gui.widgets.sheet import Sheet
from engine.assistant.improve import Wish, improve
from engine.assistant.records import Improvement
from engine.errors import InputError
from engine.files import atomic
from engine.pages import improvement_html
from engine.store.shelf import Listed
from engine.wording import VERDICTS

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

HINT = "Give the model a request and a way to check it. Each attempt, capture and decision appears here."
ABOUT_NOTES = (
    "A failure that a check verified leaves a note, which similar requests are shown. Only a pass is to its credit."
)
COLOURS = {"rejected": "bad", "unfinished": "muted"}
HISTORY = [
    Column("Request", lambda row: row.title),
    Column("Verdict", lambda row: VERDICTS[row.status], 14, lambda row: COLOURS.get(row.status, "good")),
]
NOTES = [
    Column("Request", lambda note: note.request[:200]),
    Column("Note", lambda note: note.text),
    Column("Passes after it", lambda note: note.listed[1], 14),
]


class ImprovePage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.record: Improvement | None = None
        self.history, self.notes = Rows("Improvements", HISTORY), Rows("Notes", NOTES, several=True)
        self.view, self.note = EpisodeView("Attempts and decisions", HINT), label()
        self.start, self.stop = button("New Request…", lambda: ImproveSheet(window)), button("Stop", self._stop)
        self.report = button("Save Report…", lambda: self._save(report=True))
        self.answer = button("Save Answer…", lambda: self._save(report=False))
        self.delete, self.forget = button("Delete…", self._delete), button("Delete", self._forget)
        self.tabs = having(QTabWidget(), accessibleName="History and notes", documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        body = split(self.history, self.view, (2, 3))
        self.tabs.addTab(holder(column(body, row(self.delete, None, self.answer, self.report), grow=body)), "History")
        notes = column(
            label(ABOUT_NOTES, "muted"), self.notes, row(self.note, self.forget, grow=self.note), grow=self.notes
        )
        self.tabs.addTab(holder(notes), "Notes")
        more = [button("Learn…", lambda: LearnSheet(window)), button("Scene…", lambda: SceneSheet(window))]
        self.lay_out(column(row(title("Improve"), None, *more, self.start, self.stop), self.tabs, grow=self.tabs))
        self.history.chosen.connect(self._chose)
        self.notes.chosen.connect(lambda: self.note.setText("".join(note.text for note in self.notes.selected[:1])))
        self._show(None)

    def refresh(self, wanted: int = 0) -> None:
        def show(rows: list[Listed]) -> None:
            chosen = wanted or (self.record.id if self.record else next((row.id for row in rows), 0))
            self.history.show_rows(rows, select=lambda row: row.id == chosen)

        self.bridge.read(lambda studio: studio.shelves.improvements.list(), show, (self, "list"))
        self.bridge.read(lambda studio: studio.shelves.notes.all(), self.notes.show_rows, (self, "notes"))

    def restyle(self) -> None:
        self._show(self.record)

    def improve(self, model: str, wish: Wish, sheet: Sheet) -> None:
        """The sheet stays until the checks are fixed, so that a mistake in it loses nothing."""
        waiting = [sheet]

        def heard(record: Improvement) -> None:
            if waiting:
                waiting.pop().accept()
                self.app.open("Improve")
                self.record = record
            self.refresh(record.id if self.record and self.record.id == record.id else 0)

        def failed(error: BaseException) -> None:
            waiting[0].refuse(error) if waiting else self.bridge.failed.emit(error)
            self._show(self.record)

        def give_up() -> None:
            if waiting and waiting.pop():
                self._stop()

        def work(studio: "Studio") -> Awaitable[Improvement]:
            return improve(studio, model, wish, lambda record: self.bridge.post(lambda: heard(record)))

        if self.bridge.busy((self, "improve")):
            return sheet.refuse(InputError("Another request is being tried. Wait for it, or stop it."))
        sheet.rejected.connect(give_up)
        return self.bridge.ask(work, lambda _: self._show(self.record), (self, "improve"), failed)

    def _stop(self) -> None:
        self.bridge.cancel((self, "improve"))
        self._show(self.record)

    def _chose(self) -> None:
        if not (rows := self.history.selected):
            return self._show(None)
        return self.bridge.read(lambda studio: studio.shelves.improvements.get(rows[0].id), self._show, (self, "open"))

    def _show(self, record: Improvement | None) -> None:
        same = record and self.record and record.id == self.record.id
        self.record, at = record, self.view.verticalScrollBar().value()
        self.view.setHtml(improvement_html(record, colours(), whole=False)) if record else self.view.clear()
        self.view.verticalScrollBar().setValue(at if same else 0)
        busy = self.bridge.busy((self, "improve"))
        self.start.setVisible(not busy)
        self.stop.setVisible(busy)
        self.report.setEnabled(record is not None)
        self.delete.setEnabled(record is not None and not (busy and record.verdict == "unfinished"))
        self.answer.setEnabled(bool(record and record.answer))

    def _save(self, report: bool) -> None:
        def write(path: Path) -> None:
            assert record
            with atomic(path) as file:
                file.write((improvement_html(record) if report else record.answer).encode())

        if record := self.record:
            name = f"improvement-{record.id}.html" if report else Path(record.file).name
            dialogs.ask_save_path(self, name, lambda path: self.bridge.read(lambda _: write(path)))

    def _delete(self) -> None:
        def delete() -> None:
            self.record = None
            self.bridge.read(lambda studio: studio.shelves.improvements.delete(number), lambda _: self.refresh())

        number = self.record.id if self.record else 0
        dialogs.confirm(self, "Delete these attempts?", "Its notes, and any accepted adapter, stay.", "Delete", delete)

    def _forget(self) -> None:
        numbers = [note.id for note in self.notes.selected]
        self.bridge.read(lambda studio: list(map(studio.shelves.notes.delete, numbers)), lambda _: self.refresh())

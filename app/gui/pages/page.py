"""What the pages have in common."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QLayout, QStackedWidget

from app.gui.widgets.basics import button, choice, column, holder, label, narrow, refill, row
from engine.report import Report

if TYPE_CHECKING:
    from app.gui.window import Window

MARGIN = 20


class Page(QStackedWidget):
    """Its content, or else a few words on how to get some."""

    def __init__(self, window: "Window") -> None:
        super().__init__()
        self.app, self.bridge = window, window.bridge

    def lay_out(self, content: QLayout, empty: tuple[str, str] | None = None) -> None:
        content.setContentsMargins(MARGIN, MARGIN - 4, MARGIN, MARGIN - 4)
        self.addWidget(holder(content))
        if empty:
            words = [label(empty[0], size=1.4, bold=True), label(empty[1], "muted")]
            for line in words:
                line.setAlignment(Qt.AlignmentFlag.AlignCenter)
            start = button("New Run", lambda: self.app.open("New Run"))
            self.addWidget(holder(column(None, *words, row(None, start, None), None, margin=60)))

    def show_empty(self, empty: bool) -> None:
        self.setCurrentIndex(int(empty))

    def refresh(self) -> None:
        """Called when the page comes into view."""

    def refresh_if_shown(self) -> None:
        if self.isVisible():
            self.refresh()

    def restyle(self) -> None:
        """Called when light turns to dark, for whatever has colours drawn into it."""

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.refresh()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.count():
            self.restyle()
        super().changeEvent(event)


class RunChooser:
    """A menu of runs that follows the window's current run, and sets it."""

    def __init__(self, window: "Window") -> None:
        self.window = window
        self.menu: QComboBox = narrow(choice("Run"), 34)
        self.menu.activated.connect(lambda: window.choose_run(self.menu.currentData()))

    def sync(self) -> Report | None:
        runs = self.window.runs
        refill(self.menu, [(f"{run.name} ({run.id})", run.id) for run in runs], self.window.run_id)
        return next((run for run in runs if run.id == self.window.run_id), None)

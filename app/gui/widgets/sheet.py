"""A dialog that does its work in the engine, and the fields that such dialogs are made of."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QDialog, QFormLayout, QPlainTextEdit, QPushButton, QWidget

from app.gui import dialogs
from app.gui.widgets.basics import Item, button, column, having, label, row
from engine.errors import describe

if TYPE_CHECKING:
    from app.gui.window import Window


class Sheet(QDialog):
    """A heading, a line for what went wrong, the content, and two buttons. Closing it cancels its work."""

    def __init__(self, window: "Window", heading: str, verb: str, action: Callable[[], Any]) -> None:
        super().__init__(window)
        self.setWindowTitle(heading)
        self.app, self.bridge, self._keys = window, window.bridge, set[str]()
        self.problem, self.status = label(kind="bad"), label(kind="muted")
        self.cancel, self.go = button("Cancel", self.reject), button(verb, action)
        self.finished.connect(self._stop)

    def lay_out(self, *items: Item, grow: Item = None) -> None:
        buttons = row(self.status, self.cancel, self.go, grow=self.status)
        heading = label(self.windowTitle(), size=1.3, bold=True)
        self.setLayout(column(heading, *items, self.problem, buttons, grow=grow, margin=18))
        self.problem.hide()
        for other in self.findChildren(QPushButton):
            other.setAutoDefault(False)
        self.go.setDefault(True)
        dialogs.present(self)

    def ask(self, name: str, work: Any, then: Callable[[Any], Any], otherwise: Any = None) -> None:
        self._keys.add(name)
        self.bridge.ask(work, then, (self, name), otherwise or self.refuse)

    def refuse(self, error: BaseException | None) -> None:
        having(self.problem, text=describe(error) if error else "", visible=bool(error))
        self.go.setEnabled(True)
        self.status.clear()

    def busy(self, text: str) -> None:
        self.refuse(None)
        self.go.setEnabled(False)
        self.status.setText(text)

    def _stop(self) -> None:
        for name in self._keys:
            self.bridge.cancel((self, name))


def text_box(name: str, hint: str = "", code: bool = False) -> QPlainTextEdit:
    box = having(
        QPlainTextEdit(), accessibleName=name, placeholderText=hint, tabChangesFocus=not code, minimumHeight=28
    )
    if code:
        box.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    return box


def typed(box: QPlainTextEdit) -> str:
    """`toPlainText` would turn no-break spaces into spaces."""
    return box.document().toRawText().replace("\u2029", "\n")


def form(fields: Mapping[str, QWidget]) -> QFormLayout:
    layout = QFormLayout(fieldGrowthPolicy=QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    layout.setLabelAlignment(Qt.AlignmentFlag.AlignRight)
    layout.setContentsMargins(0, 0, 0, 0)
    for name, widget in fields.items():
        layout.addRow(name, widget)
    return layout

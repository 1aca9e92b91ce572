"""Labels, buttons and layouts, made the same way everywhere."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtGui import QFont
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

Item = QWidget | QLayout | None  # None is a stretch
Made = TypeVar("Made", bound=QObject)


def having(made: Made, **properties: Any) -> Made:
    """Qt properties by name. Constructors take them too, but their type stubs leave out the inherited ones."""
    for name, value in properties.items():
        getattr(made, f"set{name[0].upper()}{name[1:]}")(value)
    return made


def label(text: str = "", kind: str = "", size: float = 1.0, bold: bool = False, wrap: bool = True) -> QLabel:
    """Always plain text: Qt would otherwise guess, and draw whatever looks like HTML."""
    made = having(QLabel(text), textFormat=Qt.TextFormat.PlainText, wordWrap=wrap, objectName=kind)
    made.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    if size != 1 or bold:
        font = made.font()
        font.setPointSizeF(font.pointSizeF() * size)
        font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
        made.setFont(font)
    return made


def title(text: str = "") -> QLabel:
    return label(text, size=1.7, bold=True)


def button(text: str, action: Callable[[], Any]) -> QPushButton:
    made = having(QPushButton(text), accessibleName=text.rstrip("…"))
    made.clicked.connect(lambda: action())
    return made


def field(name: str, hint: str = "") -> QLineEdit:
    return having(QLineEdit(), accessibleName=name, placeholderText=hint or name, clearButtonEnabled=True)


def choice(name: str, options: Iterable[tuple[str, Any]] = ()) -> QComboBox:
    made = having(QComboBox(), accessibleName=name)
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    refill(made, options)
    return made


def refill(box: QComboBox, options: Iterable[tuple[str, Any]], wanted: Any = None) -> None:
    """Silently, keeping the choice if it is still there."""
    wanted = box.currentData() if wanted is None else wanted
    box.blockSignals(True)
    box.clear()
    for text, data in options:
        box.addItem(text, data)
    box.setCurrentIndex(max(box.findData(wanted), 0))
    box.blockSignals(False)


def narrow(box: QComboBox, characters: int = 24) -> QComboBox:
    """For choices that hold the user's text, which must not widen the window."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(characters)
    return box


def _fill(layout: QBoxLayout, items: Iterable[Item], grow: Item, margin: int, spacing: int) -> None:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, item is grow)
        else:
            layout.addWidget(item, item is grow)


def column(*items: Item, grow: Item = None, margin: int = 0, spacing: int = 10) -> QVBoxLayout:
    _fill(layout := QVBoxLayout(), items, grow, margin, spacing)
    return layout


def row(*items: Item, grow: Item = None, margin: int = 0, spacing: int = 8) -> QHBoxLayout:
    _fill(layout := QHBoxLayout(), items, grow, margin, spacing)
    return layout


def holder(layout: QLayout, kind: str = "") -> QFrame:
    made = having(QFrame(), objectName=kind)
    made.setLayout(layout)
    return made


def card(*items: Item, spacing: int = 8) -> QFrame:
    return holder(column(*items, margin=14, spacing=spacing), "card")


def scrolling(layout: QLayout) -> QScrollArea:
    area = having(QScrollArea(), widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(holder(layout))
    return area


def split(first: QWidget, second: QWidget, shares: tuple[int, int], vertical: bool = False) -> QSplitter:
    made = QSplitter(
        Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal, childrenCollapsible=False, handleWidth=10
    )
    made.addWidget(first)
    made.addWidget(second)
    made.setSizes([1000 * share for share in shares])
    return made


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


def delayed(parent: QWidget, milliseconds: int, action: Callable[[], Any]) -> QTimer:
    """`start()` puts the action off until things have been quiet for so long."""
    timer = QTimer(parent, singleShot=True, interval=milliseconds)
    timer.timeout.connect(lambda: action())
    return timer

"""A table of plain values, one object to a row."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableView

from app.gui.theme import colours
from app.gui.widgets.basics import having

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
DISPLAY, FOREGROUND = int(Qt.ItemDataRole.DisplayRole), int(Qt.ItemDataRole.ForegroundRole)


class Column(NamedTuple):
    title: str
    text: Callable[[Any], object]
    width: int = 0  # in digits; 0 shares what is left
    colour: Callable[[Any], str | None] | None = None


class RowsModel(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column], parent: "Rows") -> None:
        super().__init__(parent)
        self.columns = columns
        self.rows: list[Any] = []
        self.more: Callable[[], None] | None = None  # asks for the next page, while there is one

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == DISPLAY:
            return str(self.columns[index.column()].text(self.rows[index.row()]))
        if role == FOREGROUND and (colour := self.columns[index.column()].colour):
            return QColor(colours()[name]) if (name := colour(self.rows[index.row()])) else None
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        return self.columns[section].title if role == DISPLAY and orientation == Qt.Orientation.Horizontal else None

    def canFetchMore(self, parent: Index) -> bool:
        return self.more is not None

    def fetchMore(self, parent: Index) -> None:
        more, self.more = self.more, None
        if more:
            more()


class Rows(QTableView):
    chosen = Signal()  # the selection changed

    def __init__(self, name: str, columns: Sequence[Column], several: bool = False) -> None:
        super().__init__()
        having(self, accessibleName=name, objectName="rows", showGrid=False, wordWrap=False, alternatingRowColors=True)
        self.source = RowsModel(columns, self)
        self.setModel(self.source)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.ExtendedSelection if several else self.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 10)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.selectionModel().selectionChanged.connect(lambda *_: self.chosen.emit())
        self._size_columns()

    @property
    def rows(self) -> list[Any]:
        return self.source.rows

    @property
    def selected(self) -> list[Any]:
        return [self.rows[at] for at in sorted(index.row() for index in self.selectionModel().selectedRows())]

    def show_rows(
        self, rows: Sequence[Any], columns: Sequence[Column] = (), select: Callable[[Any], bool] | None = None
    ) -> None:
        self.source.beginResetModel()
        self.source.rows, self.source.columns, self.source.more = list(rows), columns or self.source.columns, None
        self.source.endResetModel()
        self._size_columns()
        self.blockSignals(True)
        flags = self.selectionModel().SelectionFlag
        for at in (at for at, item in enumerate(rows) if select and select(item)):
            self.selectionModel().setCurrentIndex(self.source.index(at, 0), flags.Select | flags.Rows)
        self.blockSignals(False)
        self.chosen.emit()

    def add_rows(self, rows: Sequence[Any]) -> None:
        if rows:
            self.source.beginInsertRows(ROOT, len(self.rows), len(self.rows) + len(rows) - 1)
            self.rows.extend(rows)
            self.source.endInsertRows()

    def _size_columns(self) -> None:
        header, digit = self.horizontalHeader(), self.fontMetrics().horizontalAdvance("0")
        for at, column in enumerate(self.source.columns):
            header.setSectionResizeMode(
                at, QHeaderView.ResizeMode.Interactive if column.width else QHeaderView.ResizeMode.Stretch
            )
            if column.width:
                header.resizeSection(at, column.width * digit + 10)

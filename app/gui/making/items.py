"""A draft's tasks or documents: a list, and the fields of the one that is selected."""

import asyncio
import secrets
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from PySide6.QtGui import QColor, QTextCharFormat
from PySide6.QtWidgets import QWidget

from app.gui.theme import colours
from app.gui.widgets.basics import button, column, delayed, field, having, holder, label, row, split
from app.gui.widgets.rows import Column, Rows
from app.gui.widgets.sheet import form, text_box, typed
from engine import authoring
from engine.episode import Task
from engine.errors import describe
from engine.making.draft import Draft
from engine.packs.pack import Document

if TYPE_CHECKING:
    from app.gui.making.editor import PackEditor


class Place(NamedTuple):
    part: str
    items: list[Any]
    at: int

    @property
    def item(self) -> Any:
        return self.items[self.at]


TASKS = [
    Column("Split", lambda place: place.part, 6),
    Column("Question", lambda place: place.item.question[:300]),
    Column("Answer", lambda place: place.item.answer[:100], 24),
]
DOCUMENTS = [Column("Id", lambda place: place.item.id, 8), Column("Text", lambda place: place.item.text[:300])]
TASK_FIELDS = {
    **{"question": "Question", "answer": "Answer", "doc_id": "Document"},
    **{"quote": "Quote", "reply": "Worked reply", "tests": "Tests"},
}


class ItemsTab(QWidget):
    def __init__(self, editor: "PackEditor", documents: bool = False) -> None:
        super().__init__()
        self.editor, self.documents = editor, documents
        self.table = Rows("Documents" if documents else "Tasks", DOCUMENTS if documents else TASKS, several=True)
        names = {"title": "Title", "text": "Text"} if documents else TASK_FIELDS
        self.boxes = {key: text_box(name) for key, name in names.items()}
        self.form = form({names[key]: box for key, box in self.boxes.items()})
        self.text = having(text_box("Training text"), readOnly=True, objectName="reader")
        self.search, self.count = field("Search"), label(kind="muted")
        self.add, self.remove = button("Add", self._add), button("Remove", self._remove)
        self.again = button("Split Again", self._split)
        preview = holder(
            column(
                label("Training text. The model learns to write what is highlighted.", "muted"), self.text, spacing=4
            )
        )
        self.fields = holder(self.form)
        below = split(self.fields, preview, (1, 1))
        tools = row(self.add, self.remove, self.again, self.count, self.search, grow=self.count)
        body = split(self.table, below, (5, 4), vertical=True)
        self.setLayout(column(tools, body, grow=body, margin=10))
        for widget in (preview, self.again) if documents else ():
            widget.hide()
        self._soon, searched = delayed(self, 300, self._preview), delayed(self, 200, self.list)
        self.search.textChanged.connect(lambda: searched.start())
        self.table.chosen.connect(self._fill)
        for key, box in self.boxes.items():
            box.textChanged.connect(partial(self._edit, key))

    @property
    def place(self) -> Place | None:
        return next(iter(self.table.selected), None)

    def list(self, select: str = "") -> None:
        draft, wanted = self.editor.draft, self.search.text().casefold()
        parts: dict[Any, Any] = {"": draft.corpus} if self.documents else draft.splits
        places = [Place(part, items, at) for part, items in parts.items() for at in range(len(items))]
        if wanted:
            places = [p for p in places if any(wanted in getattr(p.item, key, "").casefold() for key in self.boxes)]
        self.count.setText(", ".join(f"{len(items):,} {part and 'in '}{part}" for part, items in parts.items()))
        self.table.show_rows(places)
        if places:
            self.table.selectRow(next((at for at, place in enumerate(places) if select in ("", place.item.id)), 0))
        self.add.setVisible(not draft.info.simulator and draft.info.environment != "workspace")

    def _fill(self) -> None:
        place, info = self.place, self.editor.draft.info
        hidden = {"reply", "tests"} if info.environment in ("evidence", "choice", "simulator") else set()
        hidden |= {"doc_id", "quote"} if info.environment != "evidence" else set()
        hidden |= set() if any(grader["kind"] == "tests" for grader in self.editor.graders.graders) else {"tests"}
        for key, box in self.boxes.items():
            box.blockSignals(True)
            box.setPlainText(
                "" if not place else place.item.data.get(key, "") if key == "tests" else getattr(place.item, key)
            )
            box.blockSignals(False)
            box.setReadOnly(bool(info.simulator))
            self.form.setRowVisible(box, key not in hidden)
        for widget in (self.fields, self.remove):
            widget.setEnabled(bool(place))
        self.text.clear()
        self._soon.start()

    def _edit(self, key: str) -> None:
        if place := self.place:
            item, text = place.item, typed(self.boxes[key])
            changes: dict[str, Any] = {"data": {**item.data, key: text}} if key == "tests" else {key: text}
            if key == "question" and (asked := [at for at, m in enumerate(item.messages) if m.role == "user"]):
                changes["messages"] = tuple(
                    replace(m, content=text) if at == asked[-1] else m for at, m in enumerate(item.messages)
                )
            place.items[place.at], self.editor.changed = replace(item, **changes), True
            self.table.viewport().update()
            self._soon.start()

    def _add(self) -> None:
        draft, name = self.editor.draft, f"own-{secrets.token_hex(3)}"
        if self.documents:
            draft.corpus.append(Document(name, ""))
        else:
            draft.splits["train"].append(Task(name, "", demo=True, source="Typed in the editor"))
        self.search.blockSignals(True)
        self.search.clear()
        self.search.blockSignals(False)
        self.list(name)
        next(iter(self.boxes.values())).setFocus()

    def _remove(self) -> None:
        for place in reversed(self.table.selected):
            del place.items[place.at]
        self.editor.changed = True
        self.list()

    def _split(self) -> None:
        def done(draft: Draft) -> None:
            self.editor.draft.splits, self.editor.changed = draft.splits, True
            self.list()

        self.editor.with_current("split", lambda _, draft: asyncio.to_thread(draft.split_again), done)

    def _preview(self) -> None:
        def show(pieces: Any) -> None:
            self.text.clear()
            cursor, marked = self.text.textCursor(), QTextCharFormat()
            marked.setBackground(QColor(colours()["mark"]))
            for text, learned in pieces:
                cursor.insertText(text, marked if learned else QTextCharFormat())

        if (place := self.place) and not self.documents:
            task = place.item
            self.editor.with_current(
                "preview",
                lambda studio, draft: authoring.training_text(studio, *draft.trial(task)),
                show,
                lambda error: self.text.setPlainText(describe(error)),
            )

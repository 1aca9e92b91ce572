"""A draft's graders, and trying them on a sample answer."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QMenu, QPushButton, QWidget

from app.gui.widgets.basics import button, column, having, holder, label, row, split
from app.gui.widgets.episodes import EpisodeView
from app.gui.widgets.rows import Column, Rows
from app.gui.widgets.sheet import form, text_box, typed
from engine import authoring
from engine.errors import InputError, describe
from engine.packs.grader import KINDS, Grader, Kind
from engine.packs.pack import PackInfo

if TYPE_CHECKING:
    from app.gui.making.editor import PackEditor

COLUMNS = [
    Column("Grader", lambda grader: KINDS[grader["kind"]][0]),
    Column("Weight", lambda grader: f"{grader['weight']:g}", 8),
]
NUMBERS = {"weight": "Weight", "tolerance": "Tolerance", "pass_mark": "Pass mark"}
TEXTS = {
    "phrases": "Phrases, one a line",
    "pattern": "Pattern",
    "json_schema": "Schema",
    "code": "Python",
    "rubric": "Rubric",
}
FUNCTION = """\
def reward(completions, answer, **kwargs):
    replies = [turns[-1]["content"] for turns in completions]
    return [float(gold in reply) for reply, gold in zip(replies, answer)]
"""


def _editable(grader: Grader) -> dict[str, Any]:
    schema = json.dumps(grader.json_schema, indent=2) if grader.json_schema else ""
    return grader.model_dump() | {"phrases": "\n".join(grader.phrases), "json_schema": schema}


class GradersTab(QWidget):
    def __init__(self, editor: "PackEditor") -> None:
        super().__init__()
        self.editor, self.graders = editor, list[dict[str, Any]]()
        self.table = having(Rows("Graders", COLUMNS), maximumHeight=130)
        self.add = having(QPushButton("Add"), accessibleName="Add a grader", menu=QMenu(self))
        for kind, (title, _, _) in KINDS.items():
            self.add.menu().addAction(title, partial(self._add, kind))
        self.remove, self.meaning = button("Remove", self._remove), label(kind="muted")
        self.numbers = {
            key: having(QDoubleSpinBox(), accessibleName=name, decimals=3, maximum=1e6) for key, name in NUMBERS.items()
        }
        self.texts = {
            key: text_box(name, code=key in ("code", "pattern", "json_schema")) for key, name in TEXTS.items()
        }
        self.required = having(QCheckBox("Success needs it to pass"), accessibleName="Required")
        self.efficiency = having(
            QCheckBox("Reward brevity: correct × (0.6 + 0.4 × brevity)"), accessibleName="Efficiency"
        )
        self.widgets: dict[str, QWidget] = {**self.numbers, "required": self.required, **self.texts}
        self.form = form({(NUMBERS | TEXTS).get(key, ""): widget for key, widget in self.widgets.items()})
        self.sample = having(text_box("Sample answer", "A sample answer to the selected task"), maximumHeight=90)
        self.try_, self.result = (
            button("Try", self._try),
            EpisodeView("How it is graded", "Try shows how it would score."),
        )
        left = holder(
            column(
                row(self.add, self.remove, None), self.table, self.meaning, self.form, self.efficiency, grow=self.form
            )
        )
        right = holder(column(self.sample, row(None, self.try_), self.result, grow=self.result))
        self.setLayout(column(split(left, right, (1, 1)), margin=10))
        self.table.chosen.connect(self._fill)
        self.required.toggled.connect(partial(self._set, "required"))
        for key, number in self.numbers.items():
            number.valueChanged.connect(partial(self._set, key))
        for key, box in self.texts.items():
            box.textChanged.connect(lambda key=key, box=box: self._set(key, typed(box)))

    def show_info(self, info: PackInfo) -> None:
        self.graders = list(map(_editable, info.graders))
        self.efficiency.setChecked(info.efficiency)
        self.efficiency.setVisible(info.environment != "evidence")
        self._list(0)

    def fields(self) -> dict[str, Any]:
        try:
            schemas = [json.loads(grader["json_schema"].strip() or "{}") for grader in self.graders]
        except ValueError as error:
            raise InputError(f"The schema is not valid JSON: {error}.") from None
        graders = [
            grader
            | {"json_schema": schema, "phrases": [line for line in grader["phrases"].splitlines() if line.strip()]}
            for grader, schema in zip(self.graders, schemas, strict=True)
        ]
        return {"graders": graders, "efficiency": self.efficiency.isChecked()}

    def _list(self, at: int) -> None:
        self.table.show_rows(self.graders)
        self.table.selectRow(at)
        self.remove.setEnabled(len(self.graders) > 1)
        self.editor.tasks.table.chosen.emit()  # a task's fields depend on the graders

    def _add(self, kind: Kind) -> None:
        self.graders.append(_editable(Grader(kind="exact")) | {"kind": kind, "code": FUNCTION * (kind == "function")})
        self.editor.changed = True
        self._list(len(self.graders) - 1)

    def _remove(self) -> None:
        self.graders = [grader for grader in self.graders if not any(grader is one for one in self.table.selected)]
        self._list(0)

    def _fill(self) -> None:
        for grader in self.table.selected:
            _, meaning, settings = KINDS[grader["kind"]]
            self.meaning.setText(meaning)
            for key, widget in self.widgets.items():
                widget.blockSignals(True)
                having(
                    widget, **{"value" if key in NUMBERS else "plainText" if key in TEXTS else "checked": grader[key]}
                )
                widget.blockSignals(False)
                self.form.setRowVisible(widget, key in ("weight", "required", *settings))

    def _set(self, key: str, value: Any) -> None:
        for grader in self.table.selected:
            grader[key], self.editor.changed = value, True
        self.table.viewport().update()

    def _try(self) -> None:
        if not (place := self.editor.tasks.place):
            return self.result.setPlainText("Add a task first.")
        task, reply = place.item, typed(self.sample)
        self.result.setPlainText("Grading…")
        return self.editor.with_current(
            "try",
            lambda studio, draft: authoring.try_reply(studio, *draft.trial(task), reply),
            lambda episode: self.result.show_episode(episode.messages, episode),
            lambda error: self.result.setPlainText(describe(error)),
        )

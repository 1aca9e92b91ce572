"""Every advanced option, laid out from the config's own fields and descriptions."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QWidget

from app.gui.widgets.basics import choice, label
from engine.config import RunConfig, choices_of, option_fields, parse_option
from engine.wording import option_text

BASIC = ("pack", "model", "preset", "minutes", "episode.harness")


def caption(key: str) -> str:
    name = key.rpartition(".")[2]
    return {"alg": "Algorithm", "kl": "KL", "memory_gb": "Memory in GB"}.get(name, name.replace("_", " ").capitalize())


def sections() -> Iterator[tuple[str, dict[str, FieldInfo]]]:
    nested = {name: info for name, info in RunConfig.model_fields.items() if isinstance(info.default, BaseModel)}
    yield "General", {name: info for name, info in RunConfig.model_fields.items() if name not in (*BASIC, *nested)}
    for section, info in nested.items():
        fields = option_fields().items()
        yield (
            str(info.description),
            {key: own for key, own in fields if key.startswith(f"{section}.") and key not in BASIC},
        )


class OptionsForm(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.changes: dict[str, Any] = {}  # only what the user set, so that the rest follows the preset
        self.editors: dict[str, QCheckBox | QComboBox | QLineEdit] = {}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setColumnStretch(2, 1)
        for heading, fields in sections():
            grid.addWidget(label(heading, bold=True), grid.rowCount(), 0, 1, 3)
            for key, info in fields.items():
                y, editor = grid.rowCount(), self._editor(key, info)
                editor.setAccessibleName(key)
                editor.setAccessibleDescription(str(info.description))
                editor.setFixedWidth(130)
                self.editors[key] = editor
                grid.addWidget(label(caption(key), wrap=False), y, 0, Qt.AlignmentFlag.AlignRight)
                grid.addWidget(editor, y, 1)
                grid.addWidget(label(f"{info.description} ({key})", "muted", 0.9), y, 2)

    def show_values(self, values: Mapping[str, Any]) -> None:
        for key, editor in self.editors.items():
            if isinstance(editor, QCheckBox):
                editor.setChecked(values[key])
            elif isinstance(editor, QComboBox):
                editor.setCurrentText(values[key])
            elif not (editor.hasFocus() and editor.isModified()):
                editor.setText(option_text(values[key]))

    def _editor(self, key: str, info: FieldInfo) -> QCheckBox | QComboBox | QLineEdit:
        if isinstance(info.default, bool):
            box = QCheckBox()
            box.clicked.connect(lambda checked: self._change(key, checked))
            return box
        if choices := choices_of(info):
            menu = choice(key, [(option, option) for option in choices])
            menu.textActivated.connect(lambda text: self._change(key, text))
            return menu
        line = QLineEdit()
        line.textEdited.connect(lambda text: self._change(key, parse_option(key, text)))
        return line

    def _change(self, key: str, value: Any) -> None:
        self.changes[key] = value
        if value == "":  # an emptied field goes back to the preset's value
            del self.changes[key]
        self.edited.emit()

"""Settings: the data folder and the memory cap. As on a Mac, a change is saved as it is made."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QDialog, QDoubleSpinBox, QFormLayout

from app.gui import dialogs
from app.gui.widgets.basics import button, having, label, row
from engine import mac
from engine.paths import data_dir
from engine.settings import Settings, change_settings, load_settings

if TYPE_CHECKING:
    from app.gui.window import Window

MOVING = "A new folder is used from the next launch. Runs already made stay in the old one."
CAP = "New runs plan their batches to stay under this. Automatic allows 60% of the machine."


class SettingsDialog(QDialog):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.app = window
        self.setWindowTitle("Settings")
        self.setMinimumWidth(540)
        self.folder = label(str(data_dir()))
        self.choose = button(
            "Choose…", lambda: dialogs.ask_folder(self, lambda path: self._change(data_folder=str(path)))
        )
        self.pinned = bool(os.environ.get("HONE_HOME"))
        self.choose.setEnabled(not self.pinned)
        self.cap = having(
            QDoubleSpinBox(),
            accessibleName="Memory cap",
            suffix=" GB",
            decimals=1,
            maximum=1024,
            specialValueText="Automatic",
        )
        self.cap.setKeyboardTracking(False)
        done = button("Done", self.accept)
        done.setDefault(True)
        form = QFormLayout(self)
        form.addRow("Data folder", row(self.folder, self.choose, grow=self.folder))
        form.addRow("", label("HONE_HOME sets this." if self.pinned else MOVING, "muted", 0.9))
        form.addRow("Memory cap", row(self.cap, None))
        form.addRow("", label(CAP, "muted", 0.9))
        self.login = having(QCheckBox("Open Hone at login"), accessibleName="Open at login")
        form.addRow("", self.login)
        self.login.hide()
        self.login.clicked.connect(self._set_login)
        window.bridge.read(lambda _: mac.opens_at_login(), self._show_login)
        form.addRow(row(None, done))
        self.cap.valueChanged.connect(lambda value: self._change(memory_gb=value))
        window.bridge.read(lambda _: load_settings(), self._show)

    def _show(self, settings: Settings) -> None:
        self.folder.setText(str(Path(settings.data_folder) if settings.data_folder and not self.pinned else data_dir()))
        self.cap.blockSignals(True)
        self.cap.setValue(settings.memory_gb)
        self.cap.blockSignals(False)

    def _show_login(self, opens: bool | None) -> None:
        having(self.login, visible=opens is not None, checked=bool(opens))

    def _set_login(self, wanted: bool) -> None:
        def change(_: object) -> bool | None:
            mac.open_at_login(wanted)
            return mac.opens_at_login()

        self.login.setChecked(not wanted)  # until macOS has agreed
        self.app.bridge.read(change, self._show_login)

    def _change(self, **changes: Any) -> None:
        async def change(_: object) -> Settings:  # on the engine's loop, so that quick changes are saved in order
            return change_settings(**changes)

        self.app.bridge.ask(change, self._changed, (self, "change"))

    def _changed(self, settings: Settings) -> None:
        self._show(settings)
        self.app.page(self.app.sidebar.currentItem().text()).refresh()

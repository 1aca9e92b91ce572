"""The Export Model menu: a format, a folder, and word of how it went."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu, QPushButton

from app.gui import dialogs
from app.gui.widgets.basics import having
from engine.exchange.export import Exported, Format, export
from engine.wording import exported_text

if TYPE_CHECKING:
    from app.gui.window import Window

FORMATS: dict[Format, str] = {
    "mlx": "Adapter for mlx-lm…",
    "peft": "Adapter for PEFT…",
    "merged": "Whole Model, for transformers, LM Studio and Ollama…",
}


class ExportButton(QPushButton):
    """Exports the model that the window's current run leaves standing."""

    def __init__(self, window: "Window") -> None:
        super().__init__("Export")
        having(self, accessibleName="Export model", menu=QMenu(self))
        self.app = window
        for form, text in FORMATS.items():
            self.menu().addAction(text, partial(self._choose, form))

    def _choose(self, form: Format) -> None:
        dialogs.ask_save_path(self, f"hone-{self.app.run_id}-{form}", partial(self._export, self.app.run_id, form))

    def _export(self, run_id: str, form: Format, folder: Path) -> None:
        def finish(ending: Exported | BaseException) -> None:
            having(self, text="Export", enabled=True)
            if isinstance(ending, Exported):
                dialogs.inform(self, "The model is exported.", exported_text(ending.model, ending.folder))
            else:
                self.app.bridge.failed.emit(ending)

        having(self, text="Exporting…", enabled=False)
        self.app.bridge.ask(lambda studio: export(studio, run_id, form, folder), finish, otherwise=finish)

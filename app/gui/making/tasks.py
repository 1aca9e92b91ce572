"""Importing Harbor tasks, from a folder or from Harbor Hub."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from app.gui import dialogs
from app.gui.widgets.basics import button, field, having, holder, label, row
from app.gui.widgets.sheet import Sheet, form
from engine.making import harbor
from engine.making.draft import Draft, free_name, save

if TYPE_CHECKING:
    from app.gui.window import Window

ABOUT = "Each task is copied as it is, and locked by its digest. A set on Harbor Hub needs the Harbor program."


class TasksSheet(Sheet):
    def __init__(self, window: "Window", folder: Path | None = None) -> None:
        super().__init__(window, "A pack from Harbor tasks", "Import", self._import)
        self.setMinimumWidth(600)
        self.source = having(field("Tasks", "A folder, or hub:terminal-bench@2.0"), text=str(folder or ""))
        self.name = field("Name", "From the folder's")
        choose = button("Choose…", lambda: dialogs.ask_folder(self, lambda path: self.source.setText(str(path))))
        self.lay_out(label(ABOUT, "muted"), form({"Tasks": holder(row(self.source, choose)), "Name": self.name}))

    def _import(self) -> None:
        source, name = self.source.text().strip(), self.name.text().strip()
        if not source:
            return self.source.setFocus()

        def work() -> tuple[str, Draft]:
            draft = harbor.import_from(source)
            return save(draft, name or free_name(draft.info.name)).info.name, draft

        def show(saved: tuple[str, Draft]) -> None:
            self.accept()
            self.app.open("Packs").refresh(saved[0])
            if remarks := [*saved[1].notes, *(f"Skipped {one.reason}" for one in saved[1].skipped)]:
                dialogs.inform(self.app, f"{len(saved[1].tasks):,} tasks were imported.", "\n".join(remarks[:12]))

        self.busy("Importing…")
        return self.ask("import", lambda _: asyncio.to_thread(work), show)

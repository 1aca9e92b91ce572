"""Models: what this machine is, and which models it can train."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QProgressBar

from app.gui import dialogs
from app.gui.pages.page import Page
from app.gui.widgets.basics import button, card, column, field, having, holder, label, row, title
from app.gui.widgets.rows import Column, Rows
from engine.candidate import resolve
from engine.exchange.published import add
from engine.hub.catalogue import Entry, remove_model
from engine.hub.download import download
from engine.planning.machine import Machine

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

RATING_COLOURS = {"recommended": "good", "tight": "warn", "too large": "bad"}
STATES = {"installed": "Installed", "partial": "Paused", "absent": "–"}
KEY = (
    "Ratings are for training with the quick preset. Feasible fits, but takes over an hour; tight leaves little memory "
    "for anything else. Context is the longest episode that can be trained. ~ marks a speed not yet measured by a run."
)


class ModelsPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.downloading = ""
        self.hardware = label("Looking at this machine…", bold=True)
        self.details = label(kind="muted")
        columns = [
            Column("Model", lambda m: m.title),
            Column("For training", lambda m: m.rating.capitalize(), 13, lambda m: RATING_COLOURS.get(m.rating)),
            Column("Memory", lambda m: f"{m.memory_gb:.1f} GB", 9),
            Column("Context", lambda m: f"{m.context:,}" if m.context else "–", 8),
            Column("Tokens/s", lambda m: f"{'' if m.measured else '~'}{m.speed:,.0f}" if m.context else "–", 9),
            Column("Size", lambda m: f"{m.shape.stored_gb:.1f} GB", 8),
            Column("State", lambda m: "Downloading" if m.name == self.downloading else STATES[m.state], 12),
        ]
        self.table = Rows("Models", columns)
        self.use = button(
            "Train This Model", lambda: self.app.open("New Run").choose(model=self.table.selected[0].name)
        )
        self.get, self.remove = button("Download", self._download), button("Remove…", self._remove)
        self.name = field("Hugging Face id", "Any model or LoRA adapter on Hugging Face, such as owner/name")
        self.add = button("Add", lambda: self._add(self.name.text()))
        folder = button("Add Folder…", lambda: dialogs.ask_folder(self, lambda path: self._add(str(path))))
        self.bar, self.amount = (
            having(QProgressBar(), accessibleName="Download progress", textVisible=False),
            label(wrap=False),
        )
        self.halt = button("Cancel", self._cancel)
        self.progress = holder(row(self.amount, self.bar, self.halt, grow=self.bar))
        self.lay_out(
            column(
                row(title("Models"), None, self.use, self.get, self.remove),
                card(self.hardware, self.details, spacing=2),
                self.table,
                self.progress,
                label(KEY, "muted", 0.9),
                row(self.name, self.add, folder, grow=self.name),
                grow=self.table,
            )
        )
        self.name.returnPressed.connect(self.add.click)
        self.table.chosen.connect(self._show_controls)
        self._show_controls()

    def refresh(self, select: str = "") -> None:
        async def look(studio: "Studio") -> tuple[Machine, list[Entry]]:
            return await studio.machine(), await studio.models()

        def show(machine: Machine, entries: list[Entry]) -> None:
            wanted = select or next((entry.name for entry in self.table.selected), machine.default_model)
            self.hardware.setText(machine.chip)
            self.details.setText(
                f"Trains on {machine.device} · {machine.memory_gb:.0f} GB of memory · {machine.cores} cores · "
                f"{machine.gflops:,.0f} GFLOP/s measured"
            )
            self.table.show_rows(entries, select=lambda entry: entry.name == wanted)

        self.bridge.ask(look, lambda found: show(*found), (self, "list"))

    def _show_controls(self) -> None:
        entry = next(iter(self.table.selected), None)
        self.use.setEnabled(bool(entry and entry.rating != "too large"))
        self.get.setEnabled(bool(entry and entry.state != "installed" and not self.downloading))
        self.get.setText("Resume Download" if entry and entry.state == "partial" else "Download")
        self.remove.setEnabled(
            bool(entry and (entry.state != "absent" or entry.added) and entry.name != self.downloading)
        )
        self.progress.setVisible(bool(self.downloading))
        self.table.viewport().update()

    def _add(self, name: str) -> None:
        def added(listed: str) -> None:
            self.name.clear()
            self.refresh(listed)

        if name.strip():
            self.bridge.ask(lambda studio: add(studio, name), added)

    def _download(self) -> None:
        self.downloading = name = self.table.selected[0].name

        def show(done: int, total: int) -> None:
            self.bar.setRange(0, 1000)
            self.bar.setValue(1000 * done // total)
            self.amount.setText(f"{Path(name).name}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")

        async def fetch(studio: "Studio") -> None:
            files = (await asyncio.to_thread(resolve, studio.store, name)).files
            await download(files, lambda done, total: self.bridge.post(lambda: show(done, total)))

        def fail(error: BaseException) -> None:
            self._cancel()
            self.bridge.failed.emit(error)

        self.bar.setRange(0, 0)
        self.amount.setText(Path(name).name)
        self.bridge.ask(fetch, lambda _: self._cancel(), (self, "download"), fail)
        self._show_controls()

    def _cancel(self) -> None:
        self.bridge.cancel((self, "download"))
        self.downloading = ""
        self._show_controls()
        self.refresh()

    def _remove(self) -> None:
        name = self.table.selected[0].name
        effect = (
            "The folder itself stays where it is."
            if Path(name).is_absolute()
            else "Only the library’s copy of the adapter is deleted. Runs that went on from it keep their own."
            if self.table.selected[0].base
            else "It leaves the Hugging Face cache, which other programs share. Runs that need it download it again."
        )
        dialogs.confirm(
            self,
            f"Remove {name}?",
            effect,
            "Remove",
            lambda: self.bridge.read(lambda _: remove_model(name), lambda _: self.refresh()),
        )

"""The self-check, from the Help menu."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from app.gui.widgets.basics import label
from app.gui.widgets.rows import Column, Rows
from app.gui.widgets.sheet import Sheet
from engine.planning.preflight import Check, check_up
from engine.selfcheck.diagnosis import TOTAL, diagnose

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

RESULTS = {
    "pass": ("Passed", "good"),
    "warn": ("Warning", "warn"),
    "fail": ("Failed", "bad"),
    "skip": ("Skipped", None),
}
COLUMNS = [
    Column("Check", lambda check: check.name, 20),
    Column("Result", lambda check: RESULTS[check.status][0], 9, lambda check: RESULTS[check.status][1]),
    Column("Detail", lambda check: check.detail),
]


class SelfCheck(Sheet):
    def __init__(self, window: "Window") -> None:
        super().__init__(window, "Self-Check", "Show Diagnostics", self._reveal)
        self.table, self.saved = Rows("Checks", COLUMNS), Path()
        self.cancel.setText("Close")
        self.resize(860, 600)
        about = "Proves each part of Hone on this device, with a tiny model. Your runs and packs are not touched."
        self.lay_out(label(about, "muted"), self.table, grow=self.table)
        self.busy(f"Running {TOTAL} checks…")
        self.ask("check", self._work, self._done)

    async def _work(self, studio: "Studio") -> tuple[list[Check], Path]:
        result = await asyncio.to_thread(check_up, machine := await studio.machine())
        saved = await diagnose(machine, result, lambda check: self.bridge.post(lambda: self._add(check)))
        return result.checks, saved

    def _add(self, check: Check) -> None:
        if self.bridge.busy((self, "check")):
            self.table.add_rows([check])

    def _done(self, result: tuple[list[Check], Path]) -> None:
        checks, self.saved = result
        self.refuse(None)
        self.table.show_rows(checks)
        failed = sum(check.status == "fail" for check in checks)
        self.status.setText(f"{failed or 'None'} failed. The diagnostics file holds none of your data.")

    def _reveal(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.saved)))

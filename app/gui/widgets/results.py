"""What a run has found so far: the verdict, notices and the scoreboard."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from app.gui.widgets.basics import card, clear, column, having, label
from engine.report import Report
from engine.wording import scoreboard_table

ABOUT = (
    "Every stage answers the same probe tasks, which are never trained on. In an evidence pack, a task counts only "
    "with the right answer, document and quote. A stage is released only if its gain is too large to be chance."
)


class Results(QWidget):
    def __init__(self) -> None:
        super().__init__()
        having(self, accessibleName="Results")
        self.verdict, self.notices, self.grid = label(), column(), QGridLayout()
        self.verdict.setAccessibleName("Verdict")
        self.grid.setHorizontalSpacing(12)
        self.waiting = label("Scores appear here as each stage is tested.", "muted")
        board = card(label("Scoreboard", bold=True), self.waiting, self.grid)
        self.setLayout(column(self.verdict, board, self.notices, label(ABOUT, "muted", 0.9), None))

    def show_report(self, report: Report, notices: Sequence[str]) -> None:
        kind, text = {
            "finished": ("good" if report.gate.released else "neutral", report.gate.reason),
            "failed": ("bad", report.error),
            "running": ("", ""),
        }.get(report.status, ("neutral", f"This run was {report.status}. Resume carries on from its last checkpoint."))
        self.verdict.setObjectName(kind)
        self.verdict.setStyle(self.verdict.style())  # the style sheet is matched again only when asked
        self.verdict.setText(text)
        self.verdict.setVisible(bool(text))

        clear(self.notices)
        for notice in dict.fromkeys(notices):
            if notice not in text:
                self.notices.addWidget(label(notice, "notice"))

        clear(self.grid)
        self.waiting.setVisible(not report.scoreboard)
        if report.scoreboard:
            header, rows = scoreboard_table(report.scoreboard)
            for y, cells in enumerate([header, *rows]):
                for x, cell in enumerate(cells):
                    self.grid.addWidget(self._cell(cell, x, y, f"{cells[0]}, {header[x]}"), y, x)

    @staticmethod
    def _cell(text: str, x: int, y: int, meaning: str) -> QLabel:
        headline = y == 1 and x > 0
        size = 1.25 if headline else 0.8 if y == 2 and x else 0.92
        made = label(text, "muted" if y == 2 else "", size, bold=y < 2, wrap=False)
        if x and y:
            made.setAccessibleName(f"{meaning}: {text}")
        if x:
            made.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return made

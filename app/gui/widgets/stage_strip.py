"""The run's phases in a row, each with its own bar."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.gui.theme import colours
from app.gui.widgets.basics import having
from engine.events import PHASE_NAMES, Phase

BAR, GAP = 6, 6


class StageStrip(QWidget):
    def __init__(self) -> None:
        super().__init__()
        having(self, accessibleName="Stages")
        self.fractions: dict[Phase, float] = {}
        self.current: Phase | None = None
        self.setFixedHeight(self.fontMetrics().height() + BAR + 8)

    def show_phases(self, fractions: dict[Phase, float], current: Phase | None) -> None:
        self.fractions, self.current = fractions, current
        self.setAccessibleDescription(", ".join(f"{PHASE_NAMES[p]} {done:.0%}" for p, done in fractions.items()))
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        c, width = colours(), (self.width() + GAP) / max(len(self.fractions), 1)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for at, (phase, done) in enumerate(self.fractions.items()):
                painter.setPen(Qt.PenStyle.NoPen)
                for share, colour in ((1.0, "line"), (done, "good" if done == 1 else "accent")):
                    painter.setBrush(QColor(c[colour]))
                    painter.drawRoundedRect(QRectF(at * width, 0, share * (width - GAP), BAR), BAR / 2, BAR / 2)
                font = self.font()
                font.setBold(phase == self.current)
                painter.setFont(font)
                painter.setPen(QColor(c["text" if done or phase == self.current else "muted"]))
                painter.drawText(QRectF(at * width, BAR + 5, width - GAP, self.height()), PHASE_NAMES[phase])

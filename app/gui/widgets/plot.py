"""One live plot: smoothed lines, the values under the pointer, and a click on a step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QGridLayout, QSizePolicy

from app.gui.theme import colours
from app.gui.widgets.basics import clear, column, having, label, row
from engine.episode import STAGE_NAMES, Stage

DOTTED = 40  # a line with fewer points shows each
DRAWN = 600  # points; more than a plot has pixels for
SMOOTHED = 12  # a line with fewer points is not smoothed: each one is a finding


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    stage: Stage
    steps: Sequence[int]
    values: Sequence[float]
    offset: int = 0  # RL's steps follow SFT's on a shared axis
    minor: bool = False


def smoothed(values: np.ndarray, amount: float) -> np.ndarray:
    """A trailing mean, over up to a quarter of the line."""
    window = 1 + int(amount * len(values) / 4) if len(values) >= SMOOTHED else 1
    sums, ends = np.concatenate([[0], values.cumsum()]), np.arange(1, len(values) + 1)
    return (sums[ends] - sums[np.maximum(ends - window, 0)]) / np.minimum(ends, window)


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest point of each stretch, so that no spike is lost."""
    if len(x) <= DRAWN:
        return x, y
    size = -(-2 * len(x) // DRAWN)
    stretches = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    starts = np.arange(len(stretches)) * size
    kept = np.unique([0, *(starts + stretches.argmin(axis=1)), *(starts + stretches.argmax(axis=1)), len(x) - 1])
    return x[kept], y[kept]


class Steps(pg.AxisItem):
    sft_steps = 0  # where RL's steps begin, on an axis that has both

    def tickStrings(self, values: list[float], *_: float) -> list[str]:
        names = ("SFT ", "RL ") if self.sft_steps else ("", "")
        return [f"{names[v > self.sft_steps]}{v - self.sft_steps * (v > self.sft_steps):,.0f}" for v in values]

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        return [(max(super().tickSpacing(low, high, size)[0][0], 1), 0)]


class Plot(QFrame):
    clicked = Signal(str, int)  # stage, step

    def __init__(self, name: str, meaning: str) -> None:
        super().__init__()
        having(self, objectName="card", accessibleName=f"{name} plot")
        self.heading, self.meaning = label(name, bold=True, wrap=False), meaning
        self.latest, self.caption = label(kind="muted", wrap=False), label(meaning, "muted", 0.9)
        self.caption.setFixedHeight(2 * self.caption.fontMetrics().lineSpacing())
        self.caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.view = pg.PlotWidget(background=None, enableMenu=False, axisItems={"bottom": Steps("bottom")})
        self.view.setAccessibleName(f"{name} curve")
        self.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.view.setMinimumHeight(80)
        self.view.setMouseEnabled(False, False)
        self.view.hideButtons()
        self.destroyed.connect(self.view.getPlotItem().ctrlMenu.deleteLater)  # unused, and has no parent
        self.view.getAxis("left").setStyle(maxTickLevel=0, tickLength=0, tickTextOffset=6)
        self.view.showGrid(y=True, alpha=0.9)
        self.legend = QGridLayout()
        self.legend.setVerticalSpacing(0)
        self.unit = ""
        self.named: list[tuple[str, str]] = []
        for side in ("left", "bottom"):
            self.view.getAxis(side).setZValue(-1000)  # the grid goes behind the lines
        self.marker = pg.InfiniteLine()
        self.marker.hide()
        self.view.addItem(self.marker, ignoreBounds=True)
        self.view.scene().sigMouseMoved.connect(self._hover)
        self.view.scene().sigMouseClicked.connect(self._click)
        self.lines: list[Any] = []  # two for each series: as measured, and smoothed
        self.series: list[tuple[Series, np.ndarray, np.ndarray]] = []
        self.setLayout(
            column(
                row(self.heading, None, self.latest),
                self.caption,
                self.view,
                row(self.legend, None),
                grow=self.view,
                margin=10,
                spacing=2,
            )
        )

    def show_series(self, series: Sequence[Series], smoothing: float, share: bool = False) -> None:
        """A share is shown in percent, on an axis from 0 to 100, so that noise does not look like a trend."""
        c, self.unit = colours(), "%" * share
        if share:
            self.view.setYRange(0, 100)
        else:
            self.view.enableAutoRange(y=True)
        for side in ("left", "bottom"):
            self.view.getAxis(side).setPen(c["line"])
            self.view.getAxis(side).setTextPen(c["muted"])
            self.view.getAxis(side).setStyle(showValues=bool(series))
        self.view.setBackground(c["card"])
        self.view.getAxis("bottom").sft_steps = max((one.offset for one in series), default=0)
        self.marker.setPen(c["muted"])
        while len(self.lines) < 2 * len(series):
            self.lines.append(pg.PlotDataItem())
            self.view.addItem(self.lines[-1])
        for line in self.lines[2 * len(series) :]:
            line.clear()
        self.series = [
            (one, np.array(one.steps) + one.offset, np.array(one.values) * (100 if share else 1)) for one in series
        ]
        for (one, x, y), raw, line in zip(self.series, self.lines[::2], self.lines[1::2], strict=False):
            colour, faint, few = QColor(c[one.colour]), QColor(c[one.colour]), len(x) <= DRAWN
            faint.setAlpha(0 if one.minor else 70)
            dots = {"symbol": "o" if len(x) < DOTTED and not one.minor else None, "symbolSize": 5, "symbolPen": None}
            raw.setZValue(len(x) == 1)  # a lone point must not be hidden under the line that starts from it
            raw.setData(*thinned(x, y), pen=faint, antialias=few, symbolBrush=colour, **dots)
            pen = pg.mkPen(colour, width=2 if few and not one.minor else 1)  # wide lines are slow to draw
            line.setData(*thinned(x, smoothed(y, smoothing)), pen=pen, antialias=True)
        self._show_legend([(one.name, c[one.colour]) for one in series] if len(series) > 1 else [])
        main = [y[-1] for one, _, y in self.series if not one.minor]
        self.latest.setText(number(main[-1]) + self.unit if main else "No data yet")
        self.setAccessibleDescription(f"{self.meaning} Latest: {self.latest.text()}")

    def _show_legend(self, named: list[tuple[str, str]]) -> None:
        if named != self.named:
            self.named = named
            clear(self.legend)
            for at, (name, colour) in enumerate(named):
                entry = label(f"● {name if len(name) <= 28 else name[:27] + '…'}", size=0.85, wrap=False)
                entry.setStyleSheet(f"color: {colour}; margin-right: 6px")
                self.legend.addWidget(entry, *divmod(at, 4))

    def leaveEvent(self, _: Any) -> None:
        self.marker.hide()
        self.caption.setText(self.meaning)

    def _nearest(self, point: QPointF) -> list[tuple[Series, int, float]]:
        """The series that have a value at the step nearest the pointer, each with that step and value."""
        at = self.view.getViewBox().mapSceneToView(point).x()
        found = [
            (abs(x[i] - at), one, one.steps[i], y[i])
            for one, x, y in self.series
            for i in [int(np.abs(x - at).argmin())]
        ]
        least = min((distance for distance, *_ in found), default=0)
        return [(one, step, value) for distance, one, step, value in found if distance == least]

    def _hover(self, point: QPointF) -> None:
        if nearest := self._nearest(point):
            first, step, _ = nearest[0]
            self.marker.setValue(step + first.offset)
            self.marker.show()
            values = [f"{one.name} " * (len(nearest) > 1) + number(value) + self.unit for one, _, value in nearest]
            self.caption.setText(f"{STAGE_NAMES[first.stage]} step {step}: {', '.join(values)}")

    def _click(self, event: Any) -> None:
        for one, step, _ in self._nearest(event.scenePos())[:1]:
            self.clicked.emit(one.stage, step)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

"""Runs: the history, and several runs' curves laid over each other."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QStackedWidget

from app.gui import dialogs
from app.gui.pages.page import Page
from app.gui.theme import SERIES
from app.gui.widgets.basics import button, choice, column, holder, label, row, split, title
from app.gui.widgets.plot import Plot, Series
from app.gui.widgets.rows import Column, Rows
from engine.config import flatten
from engine.episode import STAGE_NAMES
from engine.pages import save_report
from engine.report import Report
from engine.store.runs import Curves
from engine.wording import CURVES, headline, option_text

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

STATUS_COLOURS = {"running": "accent", "failed": "bad", "cancelled": "muted", "interrupted": "warn"}


class RunsPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.overlaid: list[tuple[Report, Curves, dict[str, Any]]] = []
        columns = [
            Column("Name", lambda run: run.name),
            Column("Id", lambda run: run.id, 14),
            Column("Model", lambda run: Path(run.model).name),
            Column("Started", lambda run: f"{run.created.astimezone():%d %b, %H:%M}", 12),
            Column("Status", self._status, 10, lambda run: STATUS_COLOURS.get(run.status)),
            *(Column(name, lambda run, at=at: headline(run)[at], 6) for at, name in enumerate(STAGE_NAMES.values())),  # type: ignore[misc]
            Column("Released", lambda run: headline(run)[-1], 9),
        ]
        self.table = Rows("Runs", columns, several=True)
        self.open = button("Open", self._open)
        self.rename, self.again = button("Rename…", self._rename), button("Run Again…", self._again)
        self.save, self.delete = button("Save Report…", self._save), button("Delete…", self._delete)

        curves = [
            (f"{c.title}, {STAGE_NAMES[stage]}", f"{stage} {name}") for name, c in CURVES.items() for stage in c.stages
        ]
        self.curve, self.plot = choice("Curve", curves), Plot("Overlay", "Select several runs to compare them.")
        self.settings, self.same = Rows("Settings that differ", []), label(kind="muted")
        self.differences = QStackedWidget()
        self.differences.addWidget(self.settings)
        self.differences.addWidget(holder(column(self.same, None, margin=12), "card"))
        left = holder(column(row(self.curve, None), self.plot, grow=self.plot))
        heading = label("Settings that differ", bold=True)
        heading.setFixedHeight(self.curve.sizeHint().height())
        body = split(self.table, split(left, holder(column(heading, self.differences)), (3, 2)), (2, 3), vertical=True)
        header = row(title("Runs"), None, self.open, self.rename, self.again, self.save, self.delete)
        self.lay_out(column(header, body, grow=body), ("No runs yet", "Every run is kept here, with all its episodes."))
        self.table.chosen.connect(self._chosen)
        self.table.activated.connect(self._open)
        self.curve.activated.connect(self.restyle)
        window.runs_updated.connect(self.refresh_if_shown)

    def refresh(self) -> None:
        wanted = {run.id for run in self.table.selected} & {run.id for run in self.app.runs} or {self.app.run_id}
        self.show_empty(not self.app.runs)
        self.table.show_rows(self.app.runs, select=lambda run: run.id in wanted)

    def restyle(self) -> None:
        stage, name = self.curve.currentData().split()
        self.plot.heading.setText(self.curve.currentText())
        series = [
            Series(run.name if self._named_apart() else run.id, SERIES[at], stage, *curves[stage, name])
            for at, (run, curves, _) in enumerate(self.overlaid)
            if (stage, name) in curves
        ]
        self.plot.show_series(series, 0.4, CURVES[name].share)

    def _named_apart(self) -> bool:
        return len({run.name for run, _, _ in self.overlaid}) == len(self.overlaid)

    def _status(self, run: Report) -> str:
        live = self.bridge.live.get(run.id)
        return (live.state if live and live.state in ("queued", "paused") else run.status).capitalize()

    def _chosen(self) -> None:
        chosen = self.table.selected
        for action in (self.open, self.rename, self.again, self.save):
            action.setEnabled(len(chosen) == 1)
        self.delete.setEnabled(bool(chosen) and all(run.status != "running" for run in chosen))

        def read(studio: "Studio") -> list[tuple[Report, Curves, dict[str, Any]]]:
            store = studio.store
            return [
                (run, store.curves(run.id), flatten(store.config(run.id).model_dump())) for run in chosen[: len(SERIES)]
            ]

        self.bridge.read(read, self._overlay, (self, "overlay"), lambda _: self.bridge.runs_changed.emit())

    def _overlay(self, overlaid: list[tuple[Report, Curves, dict[str, Any]]]) -> None:
        self.overlaid = overlaid
        options = [own for _, _, own in overlaid]
        differing = [key for own in options[:1] for key in own if any(other[key] != own[key] for other in options)]
        columns = [Column("Setting", str)]
        for at, (run, _, own) in enumerate(overlaid):
            heading = run.name if self._named_apart() else run.id
            columns.append(Column(heading, lambda key, own=own: option_text(own[key]), 0, lambda _, at=at: SERIES[at]))  # type: ignore[misc]
        self.settings.show_rows(differing, columns)
        self.same.setText(
            "These runs have the same settings." if len(overlaid) > 1 else "Select two or more runs above."
        )
        self.differences.setCurrentIndex(not differing)
        self.restyle()

    def _open(self) -> None:
        for run in self.table.selected[:1]:
            self.app.open("Run", run.id)

    def _rename(self) -> None:
        run = self.table.selected[0]

        def rename(name: str) -> None:
            self.bridge.read(
                lambda studio: studio.store.rename(run.id, name), lambda _: self.bridge.runs_changed.emit()
            )

        dialogs.ask_text(self, "Rename Run", "Name", run.name, rename)

    def _again(self) -> None:
        run = self.table.selected[0]
        self.bridge.read(
            lambda studio: studio.store.config(run.id), lambda config: self.app.open("New Run").propose(config)
        )

    def _save(self) -> None:
        run = self.table.selected[0]
        dialogs.ask_save_path(
            self,
            f"hone-{run.id}.html",
            lambda path: self.bridge.read(lambda studio: save_report(studio.store, run.id, path)),
        )

    def _delete(self) -> None:
        chosen = self.table.selected

        def delete(studio: "Studio") -> None:
            for run in chosen:
                studio.store.delete(run.id)

        what = f"“{chosen[0].name}”" if len(chosen) == 1 else f"{len(chosen)} runs"
        dialogs.confirm(
            self,
            f"Delete {what}?",
            "The trained adapters and all the episodes will be deleted too. This cannot be undone.",
            "Delete",
            lambda: self.bridge.read(delete, lambda _: self.bridge.runs_changed.emit()),
        )

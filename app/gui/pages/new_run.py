"""New Run: pack, model and preset, checked before Start."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QLineEdit, QSpinBox, QToolButton

from app.gui import dialogs
from app.gui.pages.page import Page
from app.gui.theme import glyph
from app.gui.widgets.basics import (
    button,
    card,
    choice,
    clear,
    column,
    delayed,
    having,
    holder,
    label,
    narrow,
    refill,
    row,
    scrolling,
    title,
)
from app.gui.widgets.options_form import BASIC, OptionsForm
from engine.config import RunConfig, flatten, make_config, own_options
from engine.config_file import read_options, write_options
from engine.envs.harnesses import NAMES as HARNESSES
from engine.errors import InputError, describe
from engine.packs.library import Listing
from engine.wording import duration

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.hub.catalogue import Entry
    from engine.planning.preflight import Preflight, Ready
    from engine.studio import Studio

DEFAULT_PACK, OFFLINE_PACK = "pubmedqa-small", "handbook"
INTRO = (
    "Hone scores a model, teaches it from worked examples (SFT), lets it practise for a reward (RL), "
    "and releases only what proves better. It all happens on this machine."
)
PRESETS = {
    "quick": "a first result",
    "balanced": "more practice, checked more often",
    "deep": "the most practice; leave it running",
}
SIGNS = {"pass": ("check-circle-fill", "good"), "warn": ("warning-fill", "warn"), "fail": ("x-circle-fill", "bad")}


class NewRunPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.packs: dict[str, Listing] = {}
        self.ready: Ready | None = None
        self.checks: list[tuple[str, str, str]] = []
        self.wanted: dict[str, str] = {}  # choices asked for before their menus were filled
        self.offer_offline = True
        self.pack, self.model = narrow(choice("Pack")), narrow(choice("Model"))
        self.preset = choice("Preset", [(f"{name.capitalize()}: {about}", name) for name, about in PRESETS.items()])
        self.harness = having(choice("Harness", [(name, name) for name in HARNESSES]), editable=True)
        self.harness.findChildren(QLineEdit)[0].setAccessibleName("Harness or command")
        self.harness.setToolTip("The agent that plays the tasks. Or type harbor:NAME, or a command of your own.")
        self.minutes = having(
            QSpinBox(),
            accessibleName="Time budget",
            maximum=24 * 60,
            singleStep=5,
            suffix=" min",
            keyboardTracking=False,
        )
        self.minutes.setSpecialValueText("As long as the preset takes")
        self.about, self.note = label(kind="muted", size=0.9), label(kind="notice")
        form = QGridLayout()
        form.setColumnStretch(1, 1)
        fields = {"Pack": self.pack, "": self.about, "Harness": self.harness, "Model": self.model}
        self.captions = {}
        for y, (name, widget) in enumerate((fields | {"Preset": self.preset, "Time": self.minutes}).items()):
            self.captions[name] = label(name, wrap=False)
            form.addWidget(self.captions[name], y, 0, Qt.AlignmentFlag.AlignRight)
            form.addWidget(widget, y, 1)

        self.options = OptionsForm()
        self.advanced = holder(column(self.options, row(button("Reset to Preset", self._reset), None)))
        self.unfold = having(
            QToolButton(), text="Advanced settings", accessibleName="Advanced settings", checkable=True, autoRaise=True
        )
        self.unfold.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.unfold.toggled.connect(self.restyle)
        self.grid = QGridLayout()
        self.grid.setColumnStretch(2, 1)
        self.grid.setHorizontalSpacing(12)
        self.estimate, self.start = label(bold=True), button("Start", self._start)
        self.start.setDefault(True)
        self.start.setMinimumWidth(110)

        choices, checks = card(form, self.unfold, self.advanced), card(label("Preflight", bold=True), self.grid)
        body = scrolling(column(self.note, choices, checks, None, spacing=14))
        files = [button("Open Config…", self.ask_config), button("Save Config…", self.save_config)]
        bottom = row(self.estimate, *files, self.start, grow=self.estimate)
        self.lay_out(column(title("New Run"), label(INTRO, "muted"), body, bottom, grow=body, spacing=12))
        self.note.hide()
        self.advanced.hide()
        self._soon = delayed(self, 200, self._check)
        for menu in (self.pack, self.model, self.preset):
            menu.currentIndexChanged.connect(self._changed)
        self.harness.currentTextChanged.connect(self._changed)
        self.minutes.valueChanged.connect(self._changed)
        self.pack.activated.connect(self._chose_pack)
        self.options.edited.connect(self._changed)
        self._changed()

    def refresh(self) -> None:
        async def look(studio: "Studio") -> tuple[list[Listing], "list[Entry]", str]:
            return await studio.packs(), await studio.models(), (await studio.machine()).default_model

        self.bridge.ask(look, lambda found: self._fill(*found), (self, "menus"))

    def restyle(self) -> None:
        self.advanced.setVisible(self.unfold.isChecked())
        self.unfold.setIcon(glyph("caret-down-bold" if self.unfold.isChecked() else "caret-right-bold"))
        clear(self.grid)
        for y, (name, status, detail) in enumerate(self.checks):
            sign = having(
                QLabel(), pixmap=glyph(*SIGNS[status]).pixmap(18, 18), accessibleName=status.replace("fail", "block")
            )
            for x, widget in enumerate(
                (sign, label(name, wrap=False), label(detail, "muted" if status == "pass" else ""))
            ):
                self.grid.addWidget(widget, y, x)

    def propose(self, config: RunConfig) -> None:
        """Fill the page from an earlier run, to change and run again."""
        self.options.changes = {key: value for key, value in own_options(config).items() if key not in BASIC}
        self.unfold.setChecked(True)
        self.preset.setCurrentIndex(self.preset.findData(config.preset))
        self.minutes.setValue(round(config.minutes))
        self.harness.setCurrentText(config.episode.harness)
        self.choose(pack=config.pack, model=config.model)

    def ask_config(self) -> None:
        dialogs.ask_file(self, "Configs (*.yaml *.yml)", self.open_config)

    def open_config(self, path: Path) -> None:
        def show(options: dict[str, Any]) -> None:
            config = make_config(options)
            self.propose(config)
            values = flatten(config.model_dump())  # the file's own, even where they equal the preset's
            self.options.changes = {key: values[key] for key in options if key not in BASIC}

        def read(_: object) -> dict[str, Any]:
            make_config(options := read_options(path))
            return options

        self.bridge.read(read, show)

    def save_config(self) -> None:
        def save(_: object, path: Path) -> None:
            values = flatten(make_config(options).model_dump())
            write_options(path, {key: values[key] for key in options})

        options = self._options()
        dialogs.ask_save_path(self, "hone.yaml", lambda path: self.bridge.read(partial(save, path=path)))

    def go_on_from(self, run_id: str, config: RunConfig) -> None:
        self.options.changes.clear()
        self.harness.setCurrentText(config.episode.harness)
        self.choose(pack=config.pack, model=run_id)

    def choose(self, **wanted: str) -> None:
        self.wanted = wanted
        self.offer_offline &= "pack" not in wanted
        self._unready("Checking…")
        self.refresh()

    def _fill(self, packs: list[Listing], models: "list[Entry]", default_model: str) -> None:
        self.packs = {pack.name: pack for pack in packs}
        pack_texts = {pack.name: pack.info.title or pack.name for pack in packs}
        model_texts = {m.name: f"{m.name}  ({m.rating}{', installed' * (m.state == 'installed')})" for m in models}
        for key, menu, texts, default in (
            ("pack", self.pack, pack_texts, DEFAULT_PACK),
            ("model", self.model, model_texts, default_model),
        ):
            chosen = self.wanted.pop(key, menu.currentData()) or default
            refill(menu, [(text, name) for name, text in ({chosen: chosen} | texts).items()], chosen)
        self._changed()

    def _options(self) -> dict[str, Any]:
        chosen = {
            "pack": self.pack.currentData(),
            "model": self.model.currentData(),
            "preset": self.preset.currentData(),
            "minutes": self.minutes.value(),
            "episode.harness": self.harness.currentText().strip() * self._has_harness(),
        }
        return {key: value for key, value in chosen.items() if value} | self.options.changes

    def _has_harness(self) -> bool:
        """A pack that is named by its folder may hold Harbor tasks too."""
        listing = self.packs.get(self.pack.currentData())
        return listing.info.environment == "terminal" if listing else bool(self.packs)

    def _chose_pack(self) -> None:
        self.offer_offline = False
        self.note.hide()

    def _reset(self) -> None:
        self.options.changes.clear()
        self._changed()

    def _unready(self, why: str) -> None:
        self.ready = None
        self._soon.stop()
        self.bridge.cancel((self, "check"))
        self.start.setEnabled(False)
        self.estimate.setText(why)

    def _changed(self) -> None:
        self._unready("Checking…")
        listing = self.packs.get(self.pack.currentData())
        self.about.setText(f"{listing.info.description} {listing.info.credit}".strip() if listing else "")
        for widget in (self.harness, self.captions["Harness"]):
            widget.setVisible(self._has_harness())
        self._soon.start()

    def _check(self) -> None:
        try:
            config = make_config(self._options())
        except InputError as error:
            return self._refuse(error)
        self.options.show_values(flatten(config.model_dump()))
        if self.packs:
            self.bridge.ask(lambda studio: studio.preflight(config), self._checked, (self, "check"), self._refuse)
        return None

    def _refuse(self, error: BaseException) -> None:
        self._show([("Settings", "fail", describe(error))])

    def _checked(self, result: "Preflight") -> None:
        blocked = {check.name: check.detail for check in result.checks if check.status == "fail"}
        if self.offer_offline and "Pack" in blocked:
            self.note.setText(
                "PubMedQA could not be downloaded, so the built-in handbook is chosen instead. It works offline."
            )
            self.note.show()
            return self.choose(pack=OFFLINE_PACK)
        self.ready = result.ready
        if self.ready:  # a time budget, or an adapter to go on from, settles some of them
            self.options.show_values(flatten(self.ready.config.model_dump()))
        return self._show([(check.name, check.status, check.detail) for check in result.checks])

    def _show(self, checks: list[tuple[str, str, str]]) -> None:
        self.checks = checks
        self.restyle()
        self.start.setEnabled(bool(self.ready))
        if self.ready:
            queued = " It will wait for the run in progress." if self.bridge.live else ""
            self.estimate.setText(
                f"About {duration(self.ready.seconds)} and {self.ready.plan.peak_gb:.1f} GB of memory.{queued}"
            )
        else:
            self.estimate.setText(next(detail for _, status, detail in checks if status == "fail"))

    def _start(self) -> None:
        if ready := self.ready:
            self._unready("Starting…")
            self.bridge.ask(
                lambda studio: studio.start(ready), lambda run_id: self.app.open("Run", run_id), otherwise=self._refuse
            )

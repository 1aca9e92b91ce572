"""Reviewing a draft, or changing a pack. Nothing is written until Save."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QTabWidget, QWidget

from app.gui import dialogs
from app.gui.making.console import Console
from app.gui.making.graders import GradersTab
from app.gui.making.items import ItemsTab
from app.gui.widgets.basics import button, choice, column, field, having, holder, label, narrow, refill, row
from app.gui.widgets.rows import Column, Rows
from app.gui.widgets.sheet import Sheet, form, text_box, typed
from engine.errors import InputError
from engine.making.draft import Draft, save
from engine.making.importer import import_file
from engine.making.scenarios import read_rules, rules_text, scenario_draft
from engine.packs.folder import make_info
from engine.packs.pack import Pack

if TYPE_CHECKING:
    from app.gui.window import Window

PARTS = ("question", "input", "answer", "system")
ABOUT = {"title": "Title", "description": "Description", "credit": "Credit", "license": "Licence"}
SKIPPED = [Column("Line", lambda one: one.line or "", 7), Column("Why it was left out", lambda one: one.reason)]


class PackEditor(Sheet):
    def __init__(
        self, window: "Window", draft: Draft, table: Path | None = None, existing: str = "", own: bool = False
    ):
        heading = "Edit Pack" if own else "Review the Template" if draft.template else "Review the New Pack"
        super().__init__(window, heading, "Save", self._save)
        self.table, self.replaces = table, existing * own
        self.name = field("Name")
        self.name.setText(existing if own else f"my-{Path(existing).stem}" if existing else draft.info.name)
        self.notes = label(kind="notice" if draft.template else "muted")
        self.columns = {part: narrow(choice(f"{part.capitalize()} column"), 8) for part in PARTS}
        menus = [widget for part in PARTS for widget in (label(part.capitalize(), wrap=False), self.columns[part])]
        self.mapping = holder(row(label("Columns", bold=True, wrap=False), *menus, None))
        for menu in self.columns.values():
            menu.activated.connect(self._read_again)
        self.about = {key: field(name, " ") for key, name in ABOUT.items()}
        self.instructions = text_box("Instructions", "The system prompt, if any")
        self.rules, self.skipped = text_box("Rules", code=True), Rows("Skipped rows", SKIPPED)
        self.tabs = having(QTabWidget(), accessibleName="Parts of the pack")
        self.tasks, self.documents, self.graders = ItemsTab(self), ItemsTab(self, documents=True), GradersTab(self)
        self.apply, self.play = button("Apply", lambda: self._with_rules(lambda: None)), button("Play…", self._play)
        hint = label("Applying the rules works out the scenarios and their solutions again.", "muted")
        self._about_form = form(
            {ABOUT[key]: line for key, line in self.about.items()} | {"Instructions": self.instructions}
        )
        self.pages: dict[str, QWidget] = {
            "Rules": holder(column(self.rules, row(hint, self.apply, self.play, grow=hint), margin=10)),
            "Tasks": self.tasks,
            "Documents": self.documents,
            "Graders": self.graders,
            "About": holder(column(self._about_form, margin=10)),
            "Skipped": holder(column(self.skipped, margin=10)),
        }
        for name, page in self.pages.items():
            self.tabs.addTab(page, name)
        self.lay_out(form({"Name": self.name}), self.mapping, self.notes, self.tabs, grow=self.tabs)
        self.show_draft(draft)
        self.resize(min(1000, window.width() - 40), min(720, window.height() - 40))
        self.tabs.setCurrentIndex(0 if draft.info.simulator else 1)
        self.changed = not (table or existing or draft.info.simulator) and bool(draft.tasks)  # a model's work

    def show_draft(self, draft: Draft) -> None:
        self.refuse(None)
        self.draft, info = draft, draft.info
        having(self.notes, text=" ".join(draft.notes), visible=bool(draft.notes))
        self.mapping.setVisible(bool(draft.columns) and "messages" not in draft.mapping)
        for part, menu in self.columns.items():
            refill(menu, [("None", ""), *((name, name) for name in draft.columns)], draft.mapping.get(part, ""))
        for key, line in self.about.items():
            line.setText(getattr(info, key))
        self.instructions.setPlainText(info.instructions)
        self._about_form.setRowVisible(self.instructions, info.environment not in ("evidence", "choice"))
        self._applied = rules_text(info.simulator) if info.simulator else ""
        self.rules.setPlainText(self._applied)
        self.skipped.show_rows(draft.skipped)
        self.graders.show_info(info)
        self.tasks.list()
        self.documents.list()
        wanted: dict[str, object] = {"Rules": info.simulator, "Documents": draft.corpus, "Skipped": draft.skipped}
        wanted["Graders"] = not (info.simulator or info.fixed_form)
        for at, name in enumerate(self.pages):
            self.tabs.setTabVisible(at, bool(wanted.get(name, True)))
        self.tabs.setTabText(len(self.pages) - 1, f"Skipped ({len(draft.skipped):,})")

    def current(self) -> Draft:
        """As the fields have it now, in lists of its own. Raises InputError."""
        about = {key: line.text() for key, line in self.about.items()} | {"instructions": typed(self.instructions)}
        fields: dict[str, Any] = self.draft.info.model_dump() | about | self.graders.fields()
        if self.draft.info.environment != "evidence" and not self.draft.info.fixed_form:
            chooses = any(grader["kind"] == "choice" for grader in self.graders.graders)
            labels = chooses or self.draft.info.classes
            fields["classes"] = (
                sorted({task.answer.strip().lower() for task in self.draft.tasks} - {""}) if labels else ()
            )
        splits = {split: list(tasks) for split, tasks in self.draft.splits.items()}
        return replace(self.draft, info=make_info(fields), splits=splits, corpus=list(self.draft.corpus))

    def with_current(
        self, name: str, work: Callable[[Any, Draft], Any], then: Callable[[Any], Any], otherwise: Any = None
    ) -> None:
        """`work` takes the studio and the draft, in the engine."""
        try:
            draft = self.current()
        except InputError as error:
            (otherwise or self.refuse)(error)
        else:
            self.ask(name, lambda studio: work(studio, draft), then, otherwise)

    def reject(self) -> None:
        if self.changed or typed(self.rules) != self._applied:
            dialogs.confirm(self, "Discard this work?", "It has not been saved.", "Discard", lambda: self.done(0))
        else:
            super().reject()

    def _read_again(self) -> None:
        chosen, path = {part: menu.currentData() for part, menu in self.columns.items()}, self.table
        if path and chosen["question"] and chosen["answer"]:
            self.busy("Reading…")
            self.ask("read", lambda _: asyncio.to_thread(import_file, path, chosen), self._read)

    def _read(self, draft: Draft) -> None:
        if not self.draft.tasks:
            self.name.setText(draft.info.name)
        self.show_draft(draft)

    def _with_rules(self, then: Callable[[], Any]) -> None:
        def rebuild(draft: Draft) -> Draft:
            return scenario_draft(draft.info.model_copy(update={"simulator": read_rules(text, "rules").simulator}))

        def rebuilt(draft: Draft) -> None:
            self.show_draft(draft)
            self.changed, self._applied = True, text
            self.rules.setPlainText(text)
            then()

        if (text := typed(self.rules)) == self._applied:
            return then()
        self.busy("Solving the scenarios…")
        return self.with_current("rules", lambda _, draft: asyncio.to_thread(rebuild, draft), rebuilt)

    def _play(self) -> None:
        self._with_rules(lambda: Console(self.app, self.draft.info, self.draft.tasks, self))

    def _save(self) -> None:
        name = self.name.text().strip()

        def write(draft: Draft) -> Pack:
            unsplit = not (draft.splits["eval"] or draft.splits["probe"])
            return save(draft.split_again() if unsplit else draft, name, replacing=name == self.replaces)

        def saved(_: Pack) -> None:
            self.accept()
            self.app.open("Packs").refresh(name, check=True)

        def go() -> None:
            self.busy("Saving…")
            self.with_current("save", lambda _, draft: asyncio.to_thread(write, draft), saved)

        self._with_rules(go)

"""Packs: their tasks, documents, source and credit."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu, QPlainTextEdit, QPushButton, QTabBar

from app.gui import dialogs
from app.gui.making import starts
from app.gui.making.console import Console
from app.gui.making.editor import PackEditor
from app.gui.making.tasks import TasksSheet
from app.gui.pages.page import Page
from app.gui.widgets.basics import (
    button,
    card,
    choice,
    column,
    delayed,
    field,
    having,
    label,
    narrow,
    refill,
    row,
    split,
    title,
)
from app.gui.widgets.rows import Column, Rows
from engine.episode import SPLITS, Task
from engine.errors import describe
from engine.making.draft import remove, save_copy
from engine.making.goal import blank_draft
from engine.making.scenarios import TEMPLATES
from engine.packs.audit import Audit, audit
from engine.packs.library import Listing, load_pack
from engine.packs.pack import Document, Pack

if TYPE_CHECKING:
    from app.gui.window import Window

PARTS = {
    "Train": "These teach. Those with a demonstration are shown to the model in SFT; RL draws its practice from all.",
    "Eval": "These choose the best checkpoint, and are never trained on.",
    "Probe": "Only the scoreboard and the release gate see these.",
    "Corpus": "What the model’s searches look through.",
}
TASKS = [
    Column("Id", lambda task: task.id, 16),
    Column("Question", lambda task: task.question[:300]),
    Column("Answer", lambda task: task.answer[:100], 20),
    Column("Demonstrated", lambda task: "Yes" if task.demo else "", 13),
]
DOCUMENTS = [Column("Id", lambda document: document.id, 16), Column("Text", lambda document: document.text[:300])]


class PacksPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.pack: Pack | None = None
        self.listings: dict[str, Listing] = {}
        self.menu = narrow(choice("Pack"))
        self.use = button("Train on This Pack", lambda: self.app.open("New Run").choose(pack=self.menu.currentData()))
        self.new = having(QPushButton("New Pack"), accessibleName="New pack", menu=self._ways())
        self.edit = button("Edit…", lambda: starts.edit(window, self.menu.currentData(), self._is_own()))
        self.play, self.check = button("Play…", self._play), button("Check", self._check)
        self.copy = button("Save a Copy…", self._copy)
        self.delete, self.verdict = button("Delete…", self._delete), label(kind="muted")
        self.about, self.credit, self.meaning = label(bold=True), label(kind="muted"), label(kind="muted")
        self.parts = having(QTabBar(), accessibleName="Parts of the pack", drawBase=False, expanding=False)
        for part in PARTS:
            self.parts.addTab(part)
        self.search, self.table = field("Search"), Rows("Tasks and documents", TASKS)
        self.detail = having(
            QPlainTextEdit(),
            readOnly=True,
            accessibleName="Details",
            objectName="reader",
            placeholderText="Select a row to read it.",
        )
        body = split(self.table, self.detail, (3, 1), vertical=True)
        header = row(title("Packs"), None, self.menu, self.new, self.use)
        about = card(
            self.about,
            self.credit,
            row(self.verdict, self.play, self.check, self.edit, self.copy, self.delete, grow=self.verdict),
            spacing=4,
        )
        self.lay_out(column(header, about, row(self.parts, None, self.search), self.meaning, body, grow=body))
        typed = delayed(self, 150, self._list)
        self.search.textChanged.connect(lambda: typed.start())
        self.menu.activated.connect(lambda: self._load())
        self.parts.currentChanged.connect(self._list)
        self.table.chosen.connect(self._describe)

    def import_file(self) -> None:
        dialogs.ask_file(self, starts.TABLE_FILTER, self.app.open_path)

    def _ways(self) -> QMenu:
        menu = QMenu(self)
        menu.addAction("From a Spreadsheet or JSON File…", self.import_file)
        menu.addAction("From a Folder of Documents…", lambda: dialogs.ask_folder(self, self.app.open_path))
        menu.addAction("From Harbor Tasks…", lambda: TasksSheet(self.app))
        menu.addAction("From a Sentence…", lambda: starts.GoalSheet(self.app))
        menu.addAction("By Hand…", lambda: PackEditor(self.app, blank_draft()))
        menu.addSeparator()
        for name, text in TEMPLATES.items():
            menu.addAction(f"Simulator: {text}…", partial(starts.start_simulator, self.app, name))
        menu.addSeparator()
        menu.addAction("Open a Pack’s Folder…", lambda: dialogs.ask_folder(self, lambda path: self.refresh(str(path))))
        return menu

    def _is_own(self) -> bool:
        return self.menu.currentData() in self.listings and self.listings[self.menu.currentData()].own

    def _play(self) -> None:
        if self.pack:
            Console(self.app, self.pack.info, self.pack.splits["train"])

    def _check(self) -> None:
        def show(found: Audit) -> None:
            self.verdict.setText(" ".join([*(found.problems[:2] or ["No problems found."]), *found.warnings]))
            if found.harbor:
                self.detail.setPlainText(
                    "\n".join(f"{c.id}: {c.status} ({c.runtime or 'not run'}). {c.detail}" for c in found.harbor)
                )

        if pack := self.pack:
            self.verdict.setText("Checking…")
            if pack.info.environment == "terminal":  # every task, so on the loop, where it can be cancelled
                self.bridge.ask(lambda _: audit(pack), show, (self, "check"))
            else:
                self.bridge.read(lambda _: asyncio.run(audit(pack, quick=True)), show, (self, "check"))

    def _copy(self) -> None:
        if pack := self.pack:
            name = f"{pack.info.name}.honepack"
            dialogs.ask_save_path(self, name, lambda path: self.bridge.read(lambda _: save_copy(pack, path)))

    def _delete(self) -> None:
        def delete() -> None:
            self.menu.clear()
            self.bridge.read(lambda _: remove(name), lambda _: self.refresh())

        name = self.menu.currentData()
        dialogs.confirm(
            self, f"Delete “{name}”?", "Runs that were trained on it keep their own copies.", "Delete", delete
        )

    def refresh(self, folder: str = "", check: bool = False) -> None:
        def show(listings: list[Listing]) -> None:
            self.listings = {listing.name: listing for listing in listings}
            chosen = folder or self.menu.currentData() or next(pack.name for pack in listings if not pack.recipe)
            texts = {pack.name: pack.info.title or pack.name for pack in listings}
            refill(
                self.menu,
                [(text, name) for name, text in (texts | {chosen: texts.get(chosen, chosen)}).items()],
                chosen,
            )
            self._load(check=check)

        self.bridge.ask(lambda studio: studio.packs(), show, (self, "list"))

    def _load(self, check: bool = False) -> None:
        def show(pack: Pack) -> None:
            self._show(pack)
            if check:
                self._check()

        name = self.menu.currentData()
        self._show(None, "Downloading…" if name in self.listings and self.listings[name].downloads else "Reading…")
        self.bridge.read(
            lambda _: load_pack(name), show, (self, "pack"), lambda error: self._show(None, describe(error))
        )

    def _show(self, pack: Pack | None, otherwise: str = "") -> None:
        self.pack = pack
        self.use.setEnabled(pack is not None and not pack.evaluation_only)
        for action in (self.edit, self.check, self.copy):
            action.setEnabled(pack is not None)
        self.edit.setVisible(not (pack and pack.info.environment == "terminal"))
        self.play.setVisible(bool(pack and pack.info.simulator))
        self.delete.setVisible(self._is_own())
        self.bridge.cancel((self, "check"))
        self.verdict.setText("To make your own, drop a file or a folder on this window.")
        self.about.setText(pack.info.description or pack.info.name if pack else otherwise)
        facts = {"": pack.info.credit, "Source: ": pack.info.source, "Licence: ": pack.info.license} if pack else {}
        self.credit.setText("\n".join(name + text for name, text in facts.items() if text))
        sizes = [*(len(pack.splits[name]) for name in SPLITS), len(pack.corpus)] if pack else []
        for at, part in enumerate(PARTS):
            self.parts.setTabText(at, f"{part} ({sizes[at]:,})" if sizes else part)
        self._list()

    def _list(self) -> None:
        pack, at, wanted = self.pack, self.parts.currentIndex(), self.search.text().casefold()
        self.meaning.setText(list(PARTS.values())[at])

        def matching() -> list[Task] | list[Document]:
            if pack and at < len(SPLITS):
                return [t for t in pack.splits[SPLITS[at]] if wanted in f"{t.id} {t.question} {t.answer}".casefold()]
            return [d for d in pack.corpus if wanted in f"{d.id} {d.title} {d.text}".casefold()] if pack else []

        columns = TASKS if at < len(SPLITS) else DOCUMENTS
        self.bridge.read(lambda _: matching(), lambda rows: self.table.show_rows(rows, columns), (self, "rows"))

    def _describe(self) -> None:
        lines = []
        for item in self.table.selected:
            doc_id = item.id if isinstance(item, Document) else item.doc_id
            if isinstance(item, Task):
                hidden = f"Hidden from its searches: {', '.join(item.hidden)}." if item.hidden else ""
                lines += [item.asked, f"Answer: {item.reference}\n{hidden}".strip()]
            lines += [f"From: {item.source}"] * bool(item.source)
            documents = self.pack.corpus if self.pack else ()
            lines += [f"\n[{d.id}] {d.title}\n{d.text}" for d in documents if d.id == doc_id]
        self.detail.setPlainText("\n".join(lines).strip())

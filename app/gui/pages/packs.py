"""Packs: their tasks, documents, source and credit."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QPlainTextEdit, QTabBar

from app.gui import dialogs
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
    Column("Question", lambda task: task.question),
    Column("Answer", lambda task: task.answer, 11),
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
        folder = button("Open Folder…", lambda: dialogs.ask_folder(self, lambda path: self.refresh(str(path))))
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
        header = row(title("Packs"), None, self.menu, folder, self.use)
        about = card(self.about, self.credit, spacing=4)
        self.lay_out(column(header, about, row(self.parts, None, self.search), self.meaning, body, grow=body))
        typed = delayed(self, 150, self._list)
        self.search.textChanged.connect(lambda: typed.start())
        self.menu.activated.connect(self._load)
        self.parts.currentChanged.connect(self._list)
        self.table.chosen.connect(self._describe)

    def refresh(self, folder: str = "") -> None:
        def show(listings: list[Listing]) -> None:
            self.listings = {listing.name: listing for listing in listings}
            chosen = folder or self.menu.currentData() or next(pack.name for pack in listings if not pack.recipe)
            texts = {pack.name: pack.info.title or pack.name for pack in listings}
            refill(
                self.menu,
                [(text, name) for name, text in (texts | {chosen: texts.get(chosen, chosen)}).items()],
                chosen,
            )
            self._load()

        self.bridge.ask(lambda studio: studio.packs(), show, (self, "list"))

    def _load(self) -> None:
        name = self.menu.currentData()
        self._show(None, "Downloading…" if name in self.listings and self.listings[name].recipe else "Reading…")
        self.bridge.read(
            lambda _: load_pack(name), self._show, (self, "pack"), lambda error: self._show(None, describe(error))
        )

    def _show(self, pack: Pack | None, otherwise: str = "") -> None:
        self.pack = pack
        self.use.setEnabled(pack is not None)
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
                hidden = f" Hidden from its searches: {', '.join(item.hidden)}." if item.hidden else ""
                lines += [item.question, f"Answer: {item.answer}.{hidden}"]
            documents = self.pack.corpus if self.pack else ()
            lines += [f"\n[{d.id}] {d.title}\n{d.text}" for d in documents if d.id == doc_id]
        self.detail.setPlainText("\n".join(lines).strip())

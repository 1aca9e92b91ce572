"""A menu of every model that can answer, a field for a folder, and a conversation to read."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QUrl
from PySide6.QtWidgets import QComboBox, QFrame, QTextBrowser

from app.gui import dialogs
from app.gui.theme import colours
from app.gui.widgets.basics import button, choice, field, having, narrow, refill, row
from engine.assistant.chat import folded
from engine.candidate import served_names
from engine.episode import Message
from engine.pages import chat_html

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

SHOWN = 200  # of the latest messages


def model_menu() -> QComboBox:
    return narrow(choice("Model"), 30)


def fill_models(window: "Window", menu: QComboBox, wanted: str = "") -> None:
    async def look(studio: "Studio") -> tuple[list[str], str]:
        return await asyncio.to_thread(served_names, studio.store), (await studio.machine()).default_model

    def show(found: tuple[list[str], str]) -> None:
        names = {run.id: f"{run.name} ({run.id})" for run in window.runs}
        chosen = wanted or menu.currentData() or found[1]
        refill(menu, [(names.get(name, name), name) for name in dict.fromkeys([found[1], *found[0], chosen])], chosen)

    window.bridge.ask(look, show, (menu, "models"))


class FolderField(QFrame):
    def __init__(self, name: str, hint: str) -> None:
        super().__init__()
        self.line = field(name, hint)
        choose = button("Choose…", lambda: dialogs.ask_folder(self, lambda path: self.line.setText(str(path))))
        self.setLayout(row(self.line, choose, grow=self.line))


class TalkView(QTextBrowser):
    """It follows the end of the conversation, unless the reader has scrolled away."""

    def __init__(self, name: str, hint: str) -> None:
        super().__init__()
        having(self, accessibleName=name, objectName="reader", openLinks=False, placeholderText=hint)
        self.document().setDocumentMargin(14)
        self.messages: Sequence[Message] = ()
        self.unfolded: set[int] = set()
        self.anchorClicked.connect(self._fold)

    def show_messages(self, messages: Sequence[Message]) -> None:
        self.messages = [message for message in messages if message.role != "system"][-SHOWN:]
        bar = self.verticalScrollBar()
        at, following = bar.value(), bar.value() >= bar.maximum() - 8
        turns = [(m, *(folded(m.content) if m.role == "assistant" else ("", m.content))) for m in self.messages]
        self.setHtml(chat_html(turns, self.unfolded, colours())) if turns else self.clear()
        self.document().size()  # lays it out, so that the bar knows its range
        bar.setValue(bar.maximum() if following else at)

    def _fold(self, link: QUrl) -> None:
        self.unfolded ^= {int(link.toString())}
        self.show_messages(self.messages)

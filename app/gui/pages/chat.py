"""Chat: saved conversations with any model, and the palette of slash commands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtWidgets import QCheckBox, QCompleter, QProgressBar

from app.gui import dialogs
from app.gui.assistant import sheets
from app.gui.assistant.widgets import TalkView, fill_models, model_menu
from app.gui.pages.page import Page
from app.gui.widgets.basics import button, column, delayed, field, having, holder, label, row, split, title
from app.gui.widgets.rows import Column, Rows
from engine.assistant import chat
from engine.assistant.records import Conversation
from engine.episode import Message
from engine.store.shelf import Listed

if TYPE_CHECKING:
    from app.gui.window import Window

HINT = "Ask anything, or type / for commands. Nothing leaves this machine unless you turn on a web tool."
SHEETS = {"/learn": sheets.LearnSheet, "/ttc": sheets.ImproveSheet, "/scene": sheets.SceneSheet}


class ChatPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.talk = Conversation(model="")
        self.turn: Sequence[Message] = ()  # the one being written
        self.model, self.view = model_menu(), TalkView("Conversation", HINT)
        self.saved = Rows("Conversations", [Column("Conversations", lambda row: row.title)])
        self.text = having(field("Message", "Message"), maxLength=chat.MAX_QUESTION_CHARS, clearButtonEnabled=False)
        self.send, self.stop = button("Send", self._send), button("Stop", self._stop)
        self.send.setDefault(True)
        self.think = having(QCheckBox("Reason first"), accessibleName="Reason first")
        self.meter = having(
            QProgressBar(), accessibleName="Context used", textVisible=False, fixedWidth=90, fixedHeight=8
        )
        self.figures = label(kind="muted", size=0.9)
        self.correct = button("Correct…", lambda: sheets.CorrectionSheet(window, self.talk.messages))
        self.new, self.delete = button("New Chat", lambda: self._open(None)), button("Delete…", self._delete)
        self.palette_ = QCompleter(QStringListModel([" ".join(pair) for pair in chat.PALETTE.items()], self), self)
        self.palette_.setWidget(self.text)
        self.palette_.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.palette_.activated[str].connect(lambda line: self.text.setText(f"{line.split()[0]} "))  # type: ignore[index]
        side = holder(column(self.saved, row(self.new, self.delete)))
        under = row(self.meter, self.figures, self.think, self.correct, grow=self.figures)
        main = holder(column(self.view, row(self.text, self.send, self.stop, grow=self.text), under, grow=self.view))
        body = split(side, main, (1, 3))
        self.lay_out(column(row(title("Chat"), None, self.model), body, grow=body))
        self._redraw = delayed(self, 50, self._show)
        self.text.returnPressed.connect(self._send)
        self.text.textEdited.connect(self._offer)
        self.saved.chosen.connect(self._chose)
        self._show()

    def refresh(self) -> None:
        fill_models(self.app, self.model)
        self._list()
        self.text.setFocus()

    def restyle(self) -> None:
        self._show()

    def _list(self) -> None:
        def show(rows: list[Listed]) -> None:
            self.saved.show_rows(rows, select=lambda row: row.id == self.talk.id)

        self.bridge.read(lambda studio: studio.shelves.chats.list(), show, (self, "list"))

    def _chose(self) -> None:
        if (rows := self.saved.selected) and rows[0].id != self.talk.id:
            self.bridge.read(lambda studio: studio.shelves.chats.get(rows[0].id), self._open, (self, "open"))

    def _open(self, talk: Conversation | None) -> None:
        self.bridge.cancel((self, "say"))
        self.talk, self.turn = talk or Conversation(model=""), ()
        self.saved.show_rows(self.saved.rows, select=lambda row: row.id == self.talk.id)
        self.view.unfolded.clear()
        self.view.clear()
        fill_models(self.app, self.model, self.talk.model)
        self._show()

    def _show(self) -> None:
        busy, meter = self.bridge.busy((self, "say")), self.talk.meter
        self.view.show_messages([*self.talk.messages, *self.turn])
        self.send.setVisible(not busy)
        self.stop.setVisible(busy)
        having(self.meter, maximum=max(meter.context, 1), value=meter.tokens, visible=bool(meter.context))
        self.figures.setText(str(meter) if meter.context else "")
        self.correct.setEnabled(bool(self.talk.messages) and not busy)
        self.delete.setEnabled(bool(self.talk.id) and not busy)

    def _offer(self, text: str) -> None:
        if text.startswith("/") and " " not in text:
            self.palette_.setCompletionPrefix(text)
            self.palette_.complete()
        elif popup := self.palette_.popup():
            popup.hide()

    def _send(self) -> None:
        text, model, (command, rest) = self.text.text().strip(), self.model.currentData(), chat.slash(self.text.text())
        popup = self.palette_.popup()
        if not (text and model) or self.bridge.busy((self, "say")) or (popup and popup.isVisible()):
            return
        self.text.clear()
        if command in SHEETS:
            SHEETS[command](self.app, rest, model)
        elif command in ("/il", "/rl"):
            from app.gui.making.starts import GoalSheet

            GoalSheet(self.app).goal.setText(text)
        else:
            self._say(model, text)

    def _say(self, model: str, text: str) -> None:
        talk, manner = self.talk, chat.Manner(self.think.isChecked())
        talk.model, self.turn = model, [Message("user", text), Message("assistant")]
        mine = self._latest = object()

        def heard(turn: Sequence[Message]) -> None:
            if self._latest is mine and self.bridge.busy((self, "say")):
                self.turn = turn
                if not self._redraw.isActive():
                    self._redraw.start()

        def failed(error: BaseException) -> None:
            self.text.setText(self.text.text() or text)
            self._settle()
            self.bridge.failed.emit(error)

        def watch(turn: Sequence[Message]) -> None:
            self.bridge.post(lambda: heard(turn))

        self.bridge.ask(lambda studio: chat.say(studio, talk, text, watch, manner), self._settle, (self, "say"), failed)
        self._show()

    def _settle(self, _: object = None) -> None:
        """The engine has added the turn to `talk`, however it ended."""
        self.turn = ()
        self._list()
        self._show()

    def _stop(self) -> None:
        self.bridge.cancel((self, "say"))
        self.bridge.read(lambda _: None, self._settle)  # after the engine has saved what was said

    def _delete(self) -> None:
        def delete() -> None:
            self.bridge.read(lambda studio: studio.shelves.chats.delete(number), lambda _: self._open(None))

        number = self.talk.id
        dialogs.confirm(self, "Delete this conversation?", "It cannot be brought back.", "Delete", delete)

"""Agents: a panel for each, with its commands as they run and then its diff."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFrame, QSpinBox

from app.gui.assistant.widgets import FolderField, TalkView, fill_models, model_menu
from app.gui.pages.page import Page
from app.gui.theme import colours
from app.gui.widgets.basics import button, choice, column, field, having, label, narrow, refill, row, split, title
from app.gui.widgets.episodes import EpisodeView
from engine.assistant import agents
from engine.assistant.records import Work
from engine.episode import Message
from engine.store.shelf import Listed

if TYPE_CHECKING:
    from app.gui.window import Window

LISTED = 50
SIGNS = {"+": "good", "-": "bad", "@": "muted"}
ABOUT = "Each agent works on its own copy of the folder, in the sandbox. Your files change only when you apply a diff."


class Panel(QFrame):
    def __init__(self, page: "AgentsPage", number: int) -> None:
        super().__init__()
        self.page = page
        self.work: Work | None = None
        self.talk = TalkView(f"Agent {number}", "Its commands appear here.")
        self.diff = EpisodeView(f"Changes by agent {number}", "Its changes appear here.")
        self.state, self.apply = label(kind="muted"), button("Apply", self._apply)
        body = split(self.talk, self.diff, (1, 1), vertical=True)
        heading = label(f"Agent {number}", bold=True)
        self.setLayout(column(heading, body, row(self.state, self.apply, grow=self.state), grow=body, spacing=6))

    def show_work(self, work: Work | None) -> None:
        self.work, c = work, colours()
        self.talk.show_messages(work.messages if work else ())
        lines = [
            f'<span style="color: {c[SIGNS.get(line[:1], "text")]}">{escape(line)}</span>'
            for line in (work.diff if work else "").splitlines()
        ]
        self.diff.setHtml(
            f'<pre style="white-space: pre-wrap">{"<br>".join(lines)}</pre>'
        ) if lines else self.diff.clear()
        count = len(work.changes) if work else 0
        state = "Applied." if work and work.applied else f"{count} file{'s' * (count != 1)} changed."
        self.state.setText(" ".join([state, *work.remarks]) if work else "")
        self.apply.setEnabled(bool(work and count and not work.applied))

    def _apply(self) -> None:
        if work := self.work:
            self.page.bridge.read(lambda studio: agents.apply(studio.shelves.work, work.id), self.show_work)


class AgentsPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.model, self.folder = model_menu(), FolderField("Folder", "The folder to work on")
        self.task = field("Task", "What should change?")
        self.number = having(
            QSpinBox(), accessibleName="Agents", minimum=1, maximum=agents.MAX_AGENTS, prefix="Agents: "
        )
        self.start, self.stop = button("Start", self._start), button("Stop", self._stop)
        self.start.setDefault(True)
        self.earlier = narrow(choice("Earlier work"))
        self.earlier.activated.connect(self._reopen)
        self.panels = [Panel(self, number) for number in range(1, agents.MAX_AGENTS + 1)]
        body, asking = row(*self.panels, spacing=12), row(self.task, self.number, self.start, self.stop, grow=self.task)
        self.lay_out(
            column(
                row(title("Agents"), None, self.earlier, self.model),
                label(ABOUT, "muted"),
                self.folder,
                asking,
                body,
                grow=body,
            )
        )
        self.task.returnPressed.connect(self._start)
        self._show([None])

    def refresh(self) -> None:
        def show(rows: list[Listed]) -> None:
            refill(self.earlier, [("Earlier work", 0), *((f"{row.title} ({row.status})", row.id) for row in rows)], 0)

        fill_models(self.app, self.model)
        self.bridge.read(lambda studio: studio.shelves.work.list(LISTED), show, (self, "list"))

    def _reopen(self) -> None:
        def show(work: Work) -> None:
            self.folder.line.setText(work.folder)
            self.task.setText(work.task)
            self._show([work])

        if (number := self.earlier.currentData()) and not self.bridge.busy((self, "work")):
            self.bridge.read(lambda studio: studio.shelves.work.get(number), show)

    def restyle(self) -> None:
        for panel in self.panels:
            if panel.work:
                panel.show_work(panel.work)

    def _show(self, results: Sequence[Work | None]) -> None:
        for at, panel in enumerate(self.panels):
            panel.setVisible(at < len(results))
            panel.show_work(results[at] if at < len(results) else None)
        self._show_controls()
        self.refresh_if_shown()

    def _show_controls(self) -> None:
        self.start.setVisible(not self.bridge.busy((self, "work")))
        self.stop.setVisible(self.bridge.busy((self, "work")))

    def _start(self) -> None:
        model, task, count = self.model.currentData() or "", self.task.text(), self.number.value()
        if not (folder := self.folder.line.text().strip()):
            return self.folder.line.setFocus()

        def heard(number: int, messages: Sequence[Message]) -> None:
            if self.bridge.busy((self, "work")):
                self.panels[number].talk.show_messages(messages)

        def watch(number: int, messages: Sequence[Message]) -> None:
            self.bridge.post(lambda: heard(number, messages))

        def failed(error: BaseException) -> None:
            self._show_controls()
            self.bridge.failed.emit(error)

        path = Path(folder).expanduser()
        self.bridge.ask(lambda s: agents.work(s, model, path, task, count, watch), self._show, (self, "work"), failed)
        return self._show([None] * count)

    def _stop(self) -> None:
        self.bridge.cancel((self, "work"))
        self._show_controls()

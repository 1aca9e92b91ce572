"""API: the server's switch, how to call it, and what it has been asked."""

import json
import shlex
from typing import TYPE_CHECKING

from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QApplication, QCheckBox, QPlainTextEdit, QSpinBox, QTabBar

from app.gui.pages.page import Page
from app.gui.widgets.basics import (
    button,
    card,
    choice,
    column,
    delayed,
    having,
    label,
    narrow,
    refill,
    row,
    split,
    title,
)
from app.gui.widgets.episodes import EpisodeView
from app.gui.widgets.rows import Column, Rows
from engine import trying
from engine.candidate import served_names
from engine.serve.address import HOST
from engine.serve.ask import Served

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

SNIPPETS = {
    "curl": "curl {url}/v1/chat/completions \\\n  -H 'Content-Type: application/json' \\\n  -d {body}",
    "OpenAI": (
        'from openai import OpenAI\n\nclient = OpenAI(base_url="{url}/v1", api_key="unused")\n'
        "reply = client.chat.completions.create(model={model}, messages={messages})\n"
        "print(reply.choices[0].message.content)"
    ),
    "Anthropic": (
        'from anthropic import Anthropic\n\nclient = Anthropic(base_url="{url}/anthropic", api_key="unused")\n'
        "reply = client.messages.create(model={model}, max_tokens=256, messages={messages})\n"
        "print(reply.content[0].text)"
    ),
}
COLUMNS = [
    Column("Time", lambda served: f"{served.time.astimezone():%H:%M:%S}", 8),
    Column("API", lambda served: served.api, 10),
    Column("Model", lambda served: served.model),
    Column(
        "Outcome", lambda s: s.outcome, 12, lambda s: None if s.outcome in ("Answered", "Called a tool") else "warn"
    ),
    Column("Tokens", lambda served: served.tokens, 6),
    Column("Took", lambda served: f"{served.seconds:.1f} s", 6),
]


class APIPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.serving, self.question = window.serving, "Hello!"
        self.switch = having(QCheckBox("Serve models to programs on this machine"), accessibleName="Serve models")
        self.port = having(QSpinBox(), accessibleName="Port", maximum=65535, value=self.serving.port)
        self.status = label(kind="muted")
        self.token = button("Copy Token", lambda: self.bridge.read(_token, QApplication.clipboard().setText))
        self.token.setToolTip("The control API asks for it before it starts work or changes anything.")
        self.kinds = having(QTabBar(), accessibleName="Kind of snippet", drawBase=False, expanding=False)
        for kind in SNIPPETS:
            self.kinds.addTab(kind)
        self.model = narrow(choice("Model"), 30)
        self.snippet = having(QPlainTextEdit(), readOnly=True, accessibleName="Snippet", objectName="reader")
        self.snippet.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.snippet.setFixedHeight(8 * self.snippet.fontMetrics().lineSpacing())
        self.copy = button("Copy", lambda: QApplication.clipboard().setText(self.snippet.toPlainText()))
        self.table = Rows("Recent requests", COLUMNS)
        self.trace = EpisodeView("Request", "Requests appear here while the server is on. They are never saved.")
        body = split(self.table, self.trace, (1, 1))
        self.lay_out(
            column(
                row(title("API"), None, self.token),
                card(row(self.switch, None, label("Port", wrap=False), self.port), self.status, spacing=4),
                row(self.kinds, None, self.model, self.copy),
                self.snippet,
                label("Recent requests", bold=True),
                body,
                grow=body,
            )
        )
        self._soon = delayed(self, 250, self._list)
        self.switch.clicked.connect(self.serving.switch)
        self.port.valueChanged.connect(self._choose_port)
        self.kinds.currentChanged.connect(self._show_snippet)
        self.model.activated.connect(self._choose_model)
        self.table.chosen.connect(self.restyle)
        self.serving.changed.connect(self.refresh_if_shown)
        self.serving.served.connect(self._heard)
        window.runs_updated.connect(self.refresh_if_shown)

    def refresh(self) -> None:
        def show(names: list[str]) -> None:
            titles = {run.id: f"{run.name} ({run.id})" for run in self.app.runs}
            options = [(titles.get(name, name), name) for name in names] or [("No model yet", "MODEL")]
            refill(self.model, options, self.model.currentData() or self.app.run_id)
            self._choose_model()

        url, wanted = self.serving.url, self.serving.wanted
        self.switch.setChecked(wanted)
        self.switch.setEnabled(wanted == bool(url))
        self.port.setEnabled(not wanted)
        on = f"On at {url}. A trained model searches its own documents, then answers with its citation."
        self.status.setText(on if url else "Starting…" if wanted else "Off. It speaks OpenAI’s and Anthropic’s APIs.")
        self.bridge.read(lambda studio: served_names(studio.store), show, (self, "models"))
        self._list()

    def restyle(self) -> None:
        self.trace.clear()
        for served in self.table.selected:
            self.trace.show_episode(served.messages, served.episode, instructions=not served.episode)

    def _choose_port(self, port: int) -> None:
        self.serving.port = port
        self._show_snippet()

    def _choose_model(self) -> None:
        def show(questions: list[str]) -> None:
            self.question = next(iter(questions), "Hello!")
            self._show_snippet()

        run_id = self.model.currentData().partition(":")[0]
        is_run = any(run.id == run_id for run in self.app.runs)
        self.bridge.read(lambda _: trying.suggestions(run_id) if is_run else [], show, (self, "question"))

    def _show_snippet(self) -> None:
        asked = {"model": self.model.currentData(), "messages": [{"role": "user", "content": self.question}]}
        values = {key: json.dumps(value, ensure_ascii=False) for key, value in asked.items()}
        url, body = self.serving.url or f"http://{HOST}:{self.serving.port}", json.dumps(asked, ensure_ascii=False)
        text = list(SNIPPETS.values())[self.kinds.currentIndex()].format(url=url, body=shlex.quote(body), **values)
        if text != self.snippet.toPlainText():
            self.snippet.setPlainText(text)

    def _heard(self) -> None:
        if self.isVisible() and not self._soon.isActive():
            self._soon.start()

    def _list(self) -> None:
        async def look(studio: "Studio") -> list[Served]:
            return list(studio.server.service.recent) if studio.server else []

        def show(recent: list[Served]) -> None:
            if recent != self.table.rows:
                chosen = next((served for served in (*self.table.selected, *recent) if served in recent), None)
                self.table.show_rows(recent, select=lambda served: served is chosen)

        self.bridge.ask(look, show, (self, "recent"))


def _token(_: object) -> str:
    from engine.serve.guard import api_token

    return api_token()

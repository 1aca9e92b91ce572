"""Tools: what the assistant may use, its skills, and the log of every call."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QGridLayout, QPlainTextEdit, QTabWidget

from app.gui.pages.page import Page
from app.gui.widgets.basics import (
    button,
    card,
    clear,
    column,
    field,
    having,
    holder,
    label,
    row,
    scrolling,
    split,
    title,
)
from app.gui.widgets.rows import Column, Rows
from engine.assistant import skills, tools
from engine.episode import ToolCall
from engine.paths import data_dir
from engine.settings import load_settings
from engine.wording import call_text

if TYPE_CHECKING:
    from app.gui.window import Window

LOGGED = 2000  # of the latest calls
SERVERS = "An MCP server is a program that runs as you, outside the sandbox. Add only ones that you trust."
SKILLS = [Column("Skill", lambda s: s.name + " (yours)" * s.own, 24), Column("For", lambda s: s.description)]
CALLS = [
    Column("When", lambda call: f"{call.created.astimezone():%b %d %H:%M:%S}", 16),
    Column("By", lambda call: call.by, 9),
    Column("Call", lambda call: call_text(ToolCall(call.tool, call.arguments))[:300]),
    Column("Result", lambda call: call.result[:300] or "It never ended."),
]


def _reader(name: str) -> QPlainTextEdit:
    return having(
        QPlainTextEdit(), readOnly=True, accessibleName=name, objectName="reader", placeholderText="Select a row."
    )


class ToolsPage(Page):
    def __init__(self, window: "Window") -> None:
        super().__init__(window)
        self.grid, self.boxes = QGridLayout(), dict[str, QCheckBox]()
        self.grid.setColumnStretch(1, 1)
        self.grid.setHorizontalSpacing(16)
        self.name, self.command = field("Server name", "Name"), field("Server command", "Command that starts it")
        self.name.setMaximumWidth(160)
        self.add = button("Add", self._add)
        self.engine = field("Search engine", "Wikipedia, or the address of a public SearXNG server")
        self.skills, self.guide, self.problems = Rows("Skills", SKILLS), _reader("Skill"), label(kind="muted")
        self.calls, self.call = Rows("Audit log", CALLS), _reader("Call")
        adding = card(
            label("Add an MCP server", bold=True), row(self.name, self.command, self.add), label(SERVERS, "muted")
        )
        switches = card(label("Chat may use", bold=True), self.grid)
        searching = card(label("Search engine", bold=True), self.engine)
        own = row(self.problems, button("Open My Skills Folder", self._reveal), grow=self.problems)
        guides = split(self.skills, self.guide, (1, 2), vertical=True)
        self.tabs = having(QTabWidget(), accessibleName="Tools, skills and log", documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        self.tabs.addTab(scrolling(column(switches, adding, searching, None, spacing=14)), "Tools")
        self.tabs.addTab(holder(column(guides, own, grow=guides)), "Skills")
        self.tabs.addTab(split(self.calls, self.call, (3, 1), vertical=True), "Audit Log")
        self.lay_out(column(title("Tools"), self.tabs, grow=self.tabs))
        self.tabs.currentChanged.connect(self.refresh)
        self.engine.editingFinished.connect(
            lambda: self._change(partial(tools.set_search_engine, self.engine.text().strip()))
        )
        self.skills.chosen.connect(lambda: self.guide.setPlainText("".join(s.text for s in self.skills.selected)))
        self.calls.chosen.connect(self._show_call)

    def refresh(self) -> None:
        def look(_: object) -> tuple[list[tools.Switch], str, list[skills.Skill], list[str]]:
            return tools.switches(), load_settings().search_engine, skills.all_skills(), skills.skill_problems()

        self.bridge.read(look, lambda found: self._show(*found), (self, "tools"))
        self.bridge.read(lambda studio: studio.shelves.calls.all(LOGGED), self.calls.show_rows, (self, "calls"))

    def _show(self, switches: list[tools.Switch], engine: str, guides: list[skills.Skill], problems: list[str]) -> None:
        clear(self.grid)
        self.boxes = {
            one.name: having(QCheckBox(one.name), accessibleName=one.name, checked=one.enabled) for one in switches
        }
        for y, one in enumerate(switches):
            self.boxes[one.name].clicked.connect(
                lambda on, name=one.name: self._change(partial(tools.switch, name, on))
            )
            self.grid.addWidget(self.boxes[one.name], y, 0)
            self.grid.addWidget(label(one.about, "muted"), y, 1)
            if one.server:
                self.grid.addWidget(
                    button("Remove", partial(self._change, partial(tools.remove_server, one.name))), y, 2
                )
        if not self.engine.hasFocus():
            self.engine.setText(engine)
        self.skills.show_rows(guides)
        self.problems.setText(
            " ".join(problems) or "A request gets up to two of these, by its words. Scripts never run."
        )

    def _show_call(self) -> None:
        texts = [f"{call_text(ToolCall(call.tool, call.arguments))}\n\n{call.result}" for call in self.calls.selected]
        self.call.setPlainText("".join(texts))

    def _change(self, change: Callable[[], Any], then: Callable[[], Any] = lambda: None) -> None:
        async def work(_: object) -> None:  # on the engine's loop, so that quick changes are saved in order
            change()

        def done(_: None) -> None:
            then()
            self.refresh()

        self.bridge.ask(work, done)

    def _add(self) -> None:
        adding = partial(tools.add_server, self.name.text().strip(), self.command.text())
        self._change(adding, lambda: (self.name.clear(), self.command.clear()))  # type: ignore[func-returns-value]

    def _reveal(self) -> None:
        folder = data_dir() / "skills"
        opening = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(folder))
        self.bridge.read(lambda _: folder.mkdir(parents=True, exist_ok=True), lambda _: opening())

"""The ways to start a pack. Each ends in the editor."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QSpinBox

from app.gui import dialogs
from app.gui.making.editor import PackEditor
from app.gui.making.tasks import TasksSheet
from app.gui.widgets.basics import button, choice, field, having, holder, label, narrow, refill, row
from app.gui.widgets.sheet import Sheet, form
from engine import authoring
from engine.config_file import is_config
from engine.making import goal, harbor, questions, tables
from engine.making.columns import UnknownColumns
from engine.making.draft import Draft
from engine.making.importer import import_file
from engine.making.scenarios import simulator_draft
from engine.packs.library import load_pack

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.hub.catalogue import Entry
    from engine.studio import Studio

TABLES = (*tables.SHEETS, *tables.DELIMITED, *tables.JSON)
TABLE_FILTER = f"Spreadsheets and JSON ({' '.join(f'*{suffix}' for suffix in TABLES)})"


def open_path(window: "Window", path: Path) -> None:
    """Whatever was chosen, or dropped on the window."""

    def look(_: object) -> str:
        if (folder / "dataset.json").is_file():
            return "pack"
        return "tasks" if harbor.holds_tasks(path) else "config" if is_config(path) else ""

    def act(found: str) -> None:
        if found == "pack":
            window.open("Packs").refresh(str(folder))
        elif found == "tasks":
            TasksSheet(window, path)
        elif found == "config":
            window.open("New Run").open_config(path)
        elif path.suffix.lower() in TABLES:
            import_table(window, path)
        elif path.suffix.lower() in (".yaml", ".yml"):
            start_simulator(window, path)
        else:
            DocumentsSheet(window, path)

    folder = path.parent if path.name == "dataset.json" else path
    window.bridge.read(look, act)


def import_table(window: "Window", path: Path) -> None:
    def failed(error: BaseException) -> None:
        if not isinstance(error, UnknownColumns):
            return window.bridge.failed.emit(error)
        unread = goal.blank_draft()
        unread.columns, unread.notes = error.columns, [f"{error.problem} Choose them below."]
        PackEditor(window, unread, table=path)
        return None

    window.bridge.read(
        lambda _: import_file(path), lambda draft: PackEditor(window, draft, table=path), otherwise=failed
    )


def start_simulator(window: "Window", source: str | Path) -> None:
    window.bridge.read(lambda _: simulator_draft(source), lambda draft: PackEditor(window, draft))


def edit(window: "Window", name: str, own: bool) -> None:
    window.bridge.read(
        lambda _: Draft.of(load_pack(name)), lambda draft: PackEditor(window, draft, existing=name, own=own)
    )


class Writing(Sheet):
    """One in which the local model writes."""

    def __init__(self, window: "Window", heading: str, count: int) -> None:
        super().__init__(window, heading, "Write", self._write)
        self.setMinimumWidth(600)
        self.model = narrow(choice("Model that writes"))
        self.count = having(
            QSpinBox(), accessibleName="How many", minimum=1, maximum=10_000, value=count, singleStep=50
        )

        async def look(studio: "Studio") -> "tuple[list[Entry], str]":
            return await studio.models(), (await studio.machine()).default_model

        self.ask("models", look, lambda found: refill(self.model, _bases(*found), found[1]))

    def work(self, model: str, count: int, progress: authoring.Progress) -> "Callable[[Studio], Any]":
        raise NotImplementedError

    def _write(self) -> None:
        def progress(done: int, total: int) -> None:
            self.bridge.post(lambda: show(f"Writing: {done} of {total} kept…" if total > 1 else "Writing…"))

        def show(text: str) -> None:
            if self.bridge.busy((self, "write")):
                self.status.setText(text)

        def review(draft: Draft) -> None:
            self.accept()
            PackEditor(self.app, draft)

        self.busy("Starting…")
        self.ask("write", self.work(self.model.currentData() or "", self.count.value(), progress), review)


def _bases(models: "list[Entry]", default: str) -> list[tuple[str, str]]:
    return [
        (name, name)
        for name in dict.fromkeys([default, *(m.name for m in models if m.state == "installed" and not m.base)])
    ]


class DocumentsSheet(Writing):
    def __init__(self, window: "Window", folder: Path) -> None:
        super().__init__(window, f"A pack from “{folder.name}”", questions.USUAL_QUESTIONS)
        self.folder, self.own = folder, field("Your own questions", "None: the model writes them")
        choose = button(
            "Choose…", lambda: dialogs.ask_file(self, TABLE_FILTER, lambda path: self.own.setText(str(path)))
        )
        self.own.textChanged.connect(lambda text: [box.setEnabled(not text) for box in (self.model, self.count)])
        about = (
            "Its PDF, Word, Markdown, HTML and text files are cut into passages. The model writes questions about "
            "them, which you review before saving. Or attach a spreadsheet of your own questions and answers."
        )
        fields = {"Model": self.model, "Questions": self.count, "Your own": holder(row(self.own, choose))}
        self.lay_out(label(about, "muted"), form(fields))

    def work(self, model: str, count: int, progress: authoring.Progress) -> "Callable[[Studio], Any]":
        own = Path(self.own.text()).expanduser() if self.own.text() else None
        return lambda studio: authoring.from_documents(studio, self.folder, own, model, count, progress)


class GoalSheet(Writing):
    def __init__(self, window: "Window") -> None:
        super().__init__(window, "A pack from a sentence", goal.USUAL_EXAMPLES)
        self.goal = field("Goal", "/il Name the capital of a country")
        about = (
            "Say what the model should learn. Begin with /il for examples to imitate, or with /rl for a simulator to "
            "practise in. The model fills in a form, and you review the result before it is saved."
        )
        self.lay_out(label(about, "muted"), form({"Goal": self.goal, "Model": self.model, "Examples": self.count}))
        self.goal.setFocus()

    def work(self, model: str, count: int, progress: authoring.Progress) -> "Callable[[Studio], Any]":
        said = self.goal.text()
        return lambda studio: authoring.from_goal(studio, said, model, count, progress)

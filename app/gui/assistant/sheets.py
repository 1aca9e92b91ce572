"""The sheets that start the assistant's longer work, and that save a correction."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QCheckBox, QSpinBox

from app.gui import dialogs
from app.gui.assistant.widgets import FolderField, fill_models, model_menu
from app.gui.widgets.basics import field, having, label
from app.gui.widgets.sheet import Sheet, form, text_box, typed
from engine.assistant import learn
from engine.assistant.chat import folded
from engine.assistant.corrections import USUAL_PACK, save_correction
from engine.assistant.improve import Wish
from engine.episode import Message
from engine.making.draft import save
from engine.making.questions import USUAL_QUESTIONS

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio


class Gathering(Sheet):
    """One that asks for a model, and where to find sources."""

    def __init__(self, window: "Window", heading: str, verb: str, model: str) -> None:
        super().__init__(window, heading, verb, self.begin)
        self.setMinimumWidth(640)
        self.model, self.sources = model_menu(), FolderField("Sources", "A folder of your own files")
        self.urls = field("Web pages", "Addresses, with spaces between")
        self.web = having(QCheckBox("Search the web, which sends it these words"), accessibleName="Search the web")
        self.fields = {"Model": self.model, "Sources": self.sources, "Web pages": self.urls, "": self.web}
        fill_models(window, self.model, model)

    @property
    def where(self) -> tuple[Path | None, list[str], bool]:
        folder = self.sources.line.text().strip()
        return Path(folder).expanduser() if folder else None, self.urls.text().split(), self.web.isChecked()

    def begin(self) -> None:
        raise NotImplementedError


class LearnSheet(Gathering):
    def __init__(self, window: "Window", question: str = "", model: str = "") -> None:
        super().__init__(window, "Learn from sources", "Gather", model)
        self.question = having(field("Question", "What should the model be able to answer?"), text=question)
        self.count = having(QSpinBox(), accessibleName="How many", minimum=1, maximum=10_000, value=USUAL_QUESTIONS)
        about = "Hone makes a pack of questions with cited evidence. You then see what training would cost, and decide."
        self.lay_out(label(about, "muted"), form({"Question": self.question, **self.fields, "Examples": self.count}))

    def begin(self) -> None:
        model, asked = self.model.currentData() or "", (self.question.text(), *self.where, self.count.value())

        def show(text: str) -> None:
            if self.bridge.busy((self, "learn")):
                self.status.setText(text)

        def progress(done: int, total: int) -> None:
            self.bridge.post(lambda: show(f"Writing questions: {done} of {total} kept…"))

        async def gather(studio: "Studio") -> str:
            draft = await learn.propose(studio, model, *asked, progress)
            return (await asyncio.to_thread(save, draft, draft.info.name)).info.name

        def offer(pack: str) -> None:
            self.accept()
            self.app.open("New Run").choose(pack=pack, model=model)

        self.busy("Gathering…")
        self.ask("learn", gather, offer)


class ImproveSheet(Gathering):
    def __init__(self, window: "Window", request: str = "", model: str = "") -> None:
        super().__init__(window, "Try, check and learn", "Start", model)
        self.request = having(text_box("Request", "Write a Python function …"), plainText=request, maximumHeight=70)
        self.tests = having(
            text_box("Tests", "assert add(2, 3) == 5", code=True), maximumHeight=90, tabChangesFocus=True
        )
        self.command = field("Check command", "Runs beside solution.py or index.html, and passes with 0")
        self.required = field("Parts of a page", "CSS selectors, with commas between")
        self.minutes = having(QSpinBox(), accessibleName="Budget", minimum=1, maximum=600, value=10, suffix=" min")
        checks = {
            "Request": self.request,
            "Tests": self.tests,
            "Command": self.command,
            "Page must have": self.required,
        }
        about = "The checks are fixed first. If the model fails them, it learns from your sources and tries again."
        self.lay_out(label(about, "muted"), form({**checks, **self.fields, "Budget": self.minutes}))

    def begin(self) -> None:
        required = [part.strip() for part in self.required.text().split(",") if part.strip()]
        checks = (self.command.text().strip(), typed(self.tests).strip(), required, "")
        wish = Wish(typed(self.request), *checks, *self.where, budget=60 * self.minutes.value())
        self.busy("Fixing the checks…")
        self.app.page("Improve").improve(self.model.currentData() or "", wish, self)


class SceneSheet(Sheet):
    def __init__(self, window: "Window", request: str = "", model: str = "") -> None:
        super().__init__(window, "A voxel scene", "Build", self._build)
        self.setMinimumWidth(600)
        self.model = model_menu()
        self.request = having(field("Scene", "A snowy village with pine trees"), text=request)
        fill_models(window, self.model, model)
        about = "The model fills in a form, and Hone draws it. The first scene downloads Three.js, about 0.7 MB."
        self.lay_out(label(about, "muted"), form({"Scene": self.request, "Model": self.model}))

    def _build(self) -> None:
        from engine.assistant.scenery import scene

        model, request = self.model.currentData() or "", self.request.text()

        def show(text: str) -> None:
            if self.bridge.busy((self, "scene")):
                self.status.setText(f"{text.partition(':')[0]}…")

        def done(number: int) -> None:
            self.accept()
            self.app.open("Improve").refresh(number)

        self.busy("Starting…")
        tell = lambda text: self.bridge.post(lambda: show(text))  # noqa: E731
        self.ask("scene", lambda studio: scene(studio, model, request, True, progress=tell), lambda made: done(made.id))


class CorrectionSheet(Sheet):
    def __init__(self, window: "Window", messages: Sequence[Message]) -> None:
        super().__init__(window, "Correct the last reply", "Save", self._save)
        self.resize(620, 360)
        self.messages = messages
        self.reply = having(text_box("The right reply"), plainText=folded(messages[-1].content)[1])
        self.pack = having(field("Pack"), text=USUAL_PACK)
        about = "It becomes a task in that pack, which is made if there is none."
        self.lay_out(self.reply, form({"Pack": self.pack}), label(about, "muted"), grow=self.reply)

    def _save(self) -> None:
        reply, pack = typed(self.reply), self.pack.text().strip()

        def saved(split: str) -> None:
            self.accept()
            dialogs.inform(self.app, "The correction is saved.", f"It is in the {split} split of “{pack}”.")

        self.busy("Saving…")
        self.ask("save", lambda _: asyncio.to_thread(save_correction, self.messages, reply, pack), saved)

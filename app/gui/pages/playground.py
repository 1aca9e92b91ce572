"""Playground: one question to the base model and the trained ones at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QCheckBox

from app.gui.pages.page import Page, RunChooser
from app.gui.widgets.basics import button, choice, column, field, having, label, narrow, refill, row, title
from app.gui.widgets.episodes import EpisodeView, SideBySide
from engine import trying
from engine.candidate import trained_stages
from engine.episode import STAGE_NAMES, Message, Stage
from engine.store.comparisons import Answers

if TYPE_CHECKING:
    from app.gui.window import Window
    from engine.studio import Studio

HINT = "Each search, its result and the answer appear here as they happen."


class PlaygroundPage(Page):
    def __init__(self, window: "Window", detached: bool = False) -> None:
        super().__init__(window)
        self.run_id = ""
        self.trained: list[Stage] = []
        self.titles = STAGE_NAMES
        self.answers: Answers = {}
        self.kept: dict[int, Answers] = {}
        self.views: dict[Stage, EpisodeView] = {}
        self.run = RunChooser(window)
        self.question = field("Question", "Ask a question about this run’s documents")
        self.ask, self.stop = button("Ask", self._ask), button("Stop", self._stop)
        self.ask.setDefault(True)
        self.suggested, self.saved = narrow(choice("Suggested questions")), narrow(choice("Saved comparisons"))
        self.with_sft = having(QCheckBox("Include SFT"), accessibleName="Include SFT")
        self.save, self.forget = button("Save Comparison", self._save), button("Remove", self._forget)
        self.columns, self.note = SideBySide("Answers"), label(kind="muted")
        detach = button("Open in Window", window.open_playground)
        self.lay_out(
            column(
                row(title("Playground"), None, self.run.menu, detach),
                row(self.question, self.ask, self.stop, grow=self.question),
                row(self.suggested, self.with_sft, None, self.saved, self.forget, self.save),
                self.note,
                self.columns,
                grow=self.columns,
            ),
            ("Nothing to try yet", "Once a run has started, you can put questions to its models here."),
        )
        if detached:
            detach.hide()
        self.question.returnPressed.connect(self._ask)
        self.suggested.activated.connect(self._ask_suggested)
        self.saved.activated.connect(self._show_saved)
        self.with_sft.toggled.connect(lambda: self._arrange() if not self.answers and not self._busy() else None)
        window.runs_updated.connect(self.refresh_if_shown)
        self._show_controls()

    def refresh(self) -> None:
        report = self.run.sync()
        self.show_empty(report is None)
        if self.app.run_id != self.run_id:
            self._stop()
            self.run_id, self.answers, self.trained = self.app.run_id, {}, []
            self.with_sft.setChecked(bool(report and report.gate.released == "sft"))
        self.titles = {
            s: name + ", released" * bool(report and report.gate.released == s) for s, name in STAGE_NAMES.items()
        }
        if report:

            def read(studio: "Studio") -> tuple[list[Stage], list[str], dict[int, Answers]]:
                return (
                    trained_stages(report.id),
                    trying.suggestions(report.id),
                    studio.store.comparisons.of(report.id),
                )

            self.bridge.read(read, lambda found: self._show_run(*found), (self, "run"))

    def restyle(self) -> None:
        if self.answers:
            self._show_answers(self.answers)

    def _show_run(self, trained: list[Stage], suggestions: list[str], kept: dict[int, Answers]) -> None:
        self.trained, self.kept = trained, kept
        refill(self.suggested, [("Suggested questions", None), *((text, text) for text in suggestions)])
        saved = [(next(iter(answers.values())).task.question, key) for key, answers in kept.items()]
        refill(self.saved, [(f"Saved comparisons ({len(kept)})", None), *saved])
        self.with_sft.setEnabled({"sft", "rl"} <= set(trained))
        self.note.setText(
            "" if "rl" in trained else "RL has not saved a model yet, so the stages that exist will answer."
        )
        self.note.setVisible("rl" not in trained)
        if not self.answers and not self._busy():
            self._arrange()
        self._show_controls()

    def _arrange(self, hint: str = HINT) -> None:
        wanted = self.with_sft.isChecked() or "rl" not in self.trained
        stages = [stage for stage in self.trained if stage != "sft" or wanted]
        self.views = dict(zip(stages, self.columns.arrange([self.titles[s] for s in stages], hint), strict=True))

    def _busy(self) -> bool:
        return self.bridge.busy((self, "ask"))

    def _show_controls(self) -> None:
        self.ask.setVisible(not self._busy())
        self.stop.setVisible(self._busy())
        self.save.setEnabled(bool(self.answers) and self.answers not in self.kept.values())
        self.saved.setEnabled(bool(self.kept))
        self.forget.setVisible(self.saved.currentData() is not None)

    def _ask_suggested(self) -> None:
        if question := self.suggested.currentData():
            self.question.setText(question)
            self.suggested.setCurrentIndex(0)
            self._ask()

    def _ask(self) -> None:
        run_id, question = self.run_id, self.question.text().strip()
        if not question or not self.trained:
            return
        self.answers = {}
        self.saved.setCurrentIndex(0)
        self._arrange("Loading the model…")
        views = self.views

        def show(stage: Stage, messages: Sequence[Message]) -> None:
            if self.views is views and self._busy():  # not stopped, nor replaced by a later question
                views[stage].show_episode(messages, None, question=False)

        def watch(stage: Stage, messages: Sequence[Message]) -> None:
            self.bridge.post(lambda: show(stage, messages))

        def fail(error: BaseException) -> None:
            self._arrange()
            self._show_controls()
            self.bridge.failed.emit(error)

        self.bridge.ask(
            lambda studio: trying.compare(studio, run_id, question, list(views), watch),
            self._show_answers,
            (self, "ask"),
            fail,
        )
        self._show_controls()

    def _stop(self) -> None:
        self.bridge.cancel((self, "ask"))
        for view in self.views.values():
            view.setPlaceholderText(HINT)
        self._show_controls()

    def _show_answers(self, answers: Answers) -> None:
        self.answers = answers
        self.columns.show_episodes([(self.titles[stage], episode) for stage, episode in answers.items()])
        self._show_controls()

    def _show_saved(self) -> None:
        if answers := self.kept.get(self.saved.currentData()):
            self._stop()
            self.question.setText(self.saved.currentText())
            self._show_answers(answers)
        self._show_controls()

    def _save(self) -> None:
        run_id, answers = self.run_id, self.answers
        self.save.setEnabled(False)
        self.bridge.read(lambda studio: studio.store.comparisons.save(run_id, answers), lambda _: self.refresh())

    def _forget(self) -> None:
        key = self.saved.currentData()
        self.bridge.read(lambda studio: studio.store.comparisons.delete(key), lambda _: self.refresh())

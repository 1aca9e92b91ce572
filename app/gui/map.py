"""Help's map: the pipeline and the improve loop, step by step. Each step leads to the page that shows it."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QButtonGroup, QLayout

from app.gui.widgets.basics import Item, button, card, having, label, row
from app.gui.widgets.sheet import Sheet

if TYPE_CHECKING:
    from app.gui.window import Window

# Each step's page, and what happens in it.
PIPELINE = {
    "Pack": ("Packs", "Your domain, as tasks in three splits: train teaches, eval chooses, and the probe only judges."),
    "Base eval": ("Run", "The untrained model is scored on the probe, so that there is something to beat."),
    "SFT": ("Run", "The model imitates demonstrations. Only its own words carry loss."),
    "GRPO": ("Traces", "It tries each task several times, and moves towards the attempts that beat their own group."),
    "Eval": ("Playground", "Each stage's saved adapter is reloaded and scored on the probe."),
    "Gate": ("Runs", "A stage is released only if its gain over the one before is beyond chance."),
    "API": ("API", "Other programs reach the released model through OpenAI's and Anthropic's APIs."),
}
LOOP = {
    "Checks": ("Improve", "Your command, tests or a headless render are fixed before the first try."),
    "Try": ("Improve", "The model tries unaided. A failure leaves a note for similar requests."),
    "Gather": ("Tools", "Your files and permissively licensed pages are cut into whole units. Every fetch is logged."),
    "Retrieve": ("Improve", "It tries again, with the nearest units, notes and skills in its prompt."),
    "Adapt": ("Improve", "If that fails, and there is enough to learn from, SFT trains an adapter on the units."),
    "Verdict": (
        "Models",
        "An adapter is kept only if it passes, and beats the unadapted model on as many fresh tries.",
    ),
}


class Map(Sheet):
    def __init__(self, window: "Window") -> None:
        super().__init__(window, "How Hone works", "Open", self._open)
        self.cancel.setText("Close")
        self.page, self.group = "", QButtonGroup(self)
        self.about = having(label(), minimumHeight=44)
        cards = [
            card(label(heading, bold=True), self._steps(steps))
            for heading, steps in (("Training a specialist", PIPELINE), ("Learning from a failure", LOOP))
        ]
        self.lay_out(*cards, self.about)
        self.group.buttons()[0].click()

    def _steps(self, steps: dict[str, tuple[str, str]]) -> QLayout:
        items: list[Item] = []
        for name, (page, about) in steps.items():
            self.group.addButton(step := having(button(name, partial(self._choose, page, about)), checkable=True))
            items += [label("→", "muted", wrap=False), step]
        return row(*items[1:], None)

    def _choose(self, page: str, about: str) -> None:
        self.page = page
        self.about.setText(about)
        self.go.setText(f"Open {page}")

    def _open(self) -> None:
        self.accept()
        self.app.open(self.page)

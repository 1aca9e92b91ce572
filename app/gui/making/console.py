"""Playing a simulator by hand, seeing just what the model would."""

import random
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QGridLayout, QWidget

from app.gui.widgets.basics import button, having, label
from app.gui.widgets.sheet import Sheet, text_box
from engine.episode import Task
from engine.expressions import BadExpression
from engine.packs.pack import PackInfo
from engine.packs.simulator import Game

if TYPE_CHECKING:
    from app.gui.window import Window

ACROSS = 5


class Console(Sheet):
    def __init__(self, window: "Window", info: PackInfo, tasks: Sequence[Task], over: QWidget | None = None) -> None:
        super().__init__(window, f"Play {info.title or info.name}", "New Game", self._reset)
        assert info.simulator
        if over:
            self.setParent(over, self.windowFlags())
        self.rules, self.scenarios = info.simulator, tasks
        self.log, grid = having(text_box("What you see"), readOnly=True, objectName="reader"), QGridLayout()
        self.moves = {
            action.name: button(action.name, partial(self._step, action.name)) for action in self.rules.actions
        }
        for at, move in enumerate(self.moves.values()):
            grid.addWidget(move, *divmod(at, ACROSS))
        self.cancel.setText("Done")
        self.resize(620, 460)
        self.lay_out(label(info.instructions, "muted"), self.log, grid, grow=self.log)
        self._reset()

    def _reset(self) -> None:
        self.refuse(None)
        self.game = Game(self.rules, random.choice(self.scenarios).data if self.scenarios else {})
        self.log.clear()
        self._step("")

    def _step(self, action: str) -> None:
        game = self.game
        try:
            if action:
                game.step(action)
            self.log.appendPlainText(f"\n→ {action}\n" * bool(action) + game.observation)
        except BadExpression as error:
            return self.refuse(error)
        ending = " Success." if game.success else " Not a success." * game.done
        self.status.setText(f"Step {game.steps} of {self.rules.max_steps}. Reward {game.reward:.2f}.{ending}")
        for move in self.moves.values():
            move.setEnabled(not game.done)
        return None

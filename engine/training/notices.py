"""Trouble in RL that the curves would only show to someone who knew where to look."""

from collections.abc import Iterator
from statistics import fmean

from engine.events import Logged, Measured

WINDOW = 3  # steps; one alone is noise

FAILURES = "{:.0f} attempts could not be graded, because a tool or the grader broke. They are left out of training."
COLLAPSE = (
    "The model is collapsing onto one answer: {:.0%} of its recent attempts say “{}”. "
    "A lower RL learning rate usually prevents this."
)
NO_SIGNAL = "On {:.0%} of recent tasks every attempt scored the same, which teaches nothing. "
TOO_HARD = NO_SIGNAL + "The model almost never succeeds, so it needs more demonstrations."
TOO_EASY = NO_SIGNAL + "The model already solves nearly all of these tasks."
OVERFIT = (
    "Between two checks, reward rose while the held-out score fell from {:.0%} to {:.0%}: the model may be fitting "
    "its practice tasks only. It is released only if it proves better on the probe."
)


class Notices:
    def __init__(self) -> None:
        self.steps: list[dict[str, float]] = []
        self.checks: list[tuple[float, int]] = []  # held-out score, and the steps seen by then
        self.given: set[str] = set()

    def see(self, event: Measured) -> Iterator[Logged]:
        if event.stage != "rl":
            return
        if "held_out" in event.values:
            self.checks.append((event.values["held_out"], len(self.steps)))
        else:
            self.steps.append(event.values)
        for notice, facts in self._troubles():
            if notice not in self.given:
                self.given.add(notice)
                yield Logged(notice.format(*facts), notice=True)

    def _troubles(self) -> Iterator[tuple[str, tuple[object, ...]]]:
        if self.steps and (failures := self.steps[-1]["failures"]):
            yield FAILURES, (failures,)
        if len(self.steps) < WINDOW:
            return
        recent = {name: fmean(step.get(name, 0) for step in self.steps[-WINDOW:]) for name in self.steps[-1]}
        for name, share in recent.items():
            if name.startswith("answered_") and share > 0.8:
                yield COLLAPSE, (share, name.removeprefix("answered_"))
        if recent["no_signal"] > 0.85:
            yield TOO_HARD if recent["all_wrong"] > 0.5 else TOO_EASY, (recent["no_signal"],)
        if len(self.checks) > 1:
            (before, since), (now, _) = self.checks[-2:]
            rewards = [step["reward"] for step in self.steps[since:]]
            half = len(rewards) // 2
            if half and now < before - 0.05 and fmean(rewards[half:]) > fmean(rewards[:half]):
                yield OVERFIT, (before, now)

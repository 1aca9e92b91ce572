"""A simulator, as data, and one game of it."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from engine.expressions import State, Value, check, evaluate, spelled

MAX_STATES = 20_000  # searched for one scenario's solution
BLANK = re.compile(r"\{([^{}]+)\}")

Expression = Annotated[str, BeforeValidator(str)]  # YAML reads `3` and `true` as themselves


def _words_only(name: str) -> str:
    if not re.fullmatch(r"\w+( \w+)*", name):
        raise ValueError(f"“{name}” cannot name an action. Use only letters, digits and spaces")
    return name


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)


class Action(Rule):
    name: Annotated[str, AfterValidator(_words_only)]
    when: Expression = "true"
    effects: dict[str, Expression] = {}  # all worked out from the state before
    reward: float = 0.0


class Ending(Rule):
    when: Expression
    success: bool
    reward: float | None = None  # 1 for a success, and otherwise 0
    says: str = ""


class Simulator(Rule):
    state: dict[str, Value] = Field(min_length=1)
    observation: str  # with {expressions} in it
    actions: tuple[Action, ...] = Field(min_length=2, max_length=32)
    endings: tuple[Ending, ...] = Field(min_length=1)
    invalid_penalty: float = Field(default=0.1, ge=0)
    max_steps: int = Field(default=10, ge=1, le=100)
    scenarios: tuple[dict[str, Value], ...] = ()  # starting values that differ from `state`
    vary: dict[str, Annotated[tuple[Value, ...], Field(min_length=1)]] = {}  # each scenario, in every combination

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        changed: list[Iterable[str]] = [self.vary, *self.scenarios, *(action.effects for action in self.actions)]
        for names in changed:
            for name in set(names) - self.state.keys():
                hint = ". Put an expression that has a comma in double quotes" * (not name.isidentifier())
                raise ValueError(f"{name} is set, but is not a variable of `state`{hint}")
        rules = [text for action in self.actions for text in (action.when, *action.effects.values())]
        shown = BLANK.findall(" ".join([self.observation, *(ending.says for ending in self.endings)]))
        for text in (*rules, *shown, *(ending.when for ending in self.endings)):
            check(text, self.state)
        if len({action.name.casefold() for action in self.actions}) < len(self.actions):
            raise ValueError("two actions have the same name")
        if not any(ending.success for ending in self.endings):
            raise ValueError("no ending is a success")
        return self

    def ending(self, state: State) -> Ending | None:
        return next((ending for ending in self.endings if evaluate(ending.when, state)), None)

    def after(self, action: Action, state: State) -> State | None:
        if not evaluate(action.when, state):
            return None
        changes = {name: evaluate(text, state) for name, text in action.effects.items()}
        # Rounded, so that three steps of 0.1 make 0.3.
        return {**state, **{name: round(new, 9) if isinstance(new, float) else new for name, new in changes.items()}}

    def solve(self, start: State) -> list[str]:
        """A shortest way to succeed within the step limit, if there is one."""
        waiting: deque[tuple[State, list[str]]] = deque([({**self.state, **start}, [])])
        seen: set[tuple[Value, ...]] = set()
        while waiting and len(seen) < MAX_STATES:
            state, plan = waiting.popleft()
            if (ending := self.ending(state)) and ending.success:
                return plan
            for action in self.actions if not ending and len(plan) < self.max_steps else ():
                if (following := self.after(action, state)) and (key := tuple(following.values())) not in seen:
                    seen.add(key)
                    waiting.append((following, [*plan, action.name]))
        return []


@dataclass
class Game:
    """A model in training, a person at the console and a client of the API all play through this."""

    rules: Simulator
    state: State
    steps: int = 0
    invalid: int = 0
    earned: float = 0.0  # by valid actions
    ending: Ending | None = None
    remark: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        self.state = {**self.rules.state, **self.state}

    @property
    def done(self) -> bool:
        return self.ending is not None or self.steps >= self.rules.max_steps

    @property
    def success(self) -> bool:
        return self.ending is not None and self.ending.success

    @property
    def prize(self) -> float:
        return float(self.success) if self.ending is None or self.ending.reward is None else self.ending.reward

    @property
    def reward(self) -> float:
        return self.prize + self.earned - self.invalid * self.rules.invalid_penalty

    @property
    def observation(self) -> str:
        closing = self.ending.says if self.ending else "No steps are left." * self.done
        text = BLANK.sub(lambda blank: spelled(evaluate(blank[1], self.state)), f"{self.rules.observation} {closing}")
        return f"{self.remark} {text}".strip()

    def step(self, said: str) -> None:
        wanted = " ".join(re.findall(r"\w+", said.casefold())).removeprefix("action ")
        action = next((action for action in self.rules.actions if action.name.casefold() == wanted), None)
        following = self.rules.after(action, self.state) if action else None
        self.steps += 1
        if action and following:
            self.state, self.remark, self.ending = following, "", self.rules.ending(following)
            self.earned += action.reward
        else:
            self.invalid += 1
            self.remark = f"You cannot {action.name} now." if action else "That is not an action."

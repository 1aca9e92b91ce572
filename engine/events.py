"""What a run says as it works. The store, the window and the terminal all listen to this one stream."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from engine.episode import Episode, Split, Stage
from engine.report import Gate, StageScore, Status

Phase = Literal["base-eval", "sft", "sft-eval", "rl", "rl-eval", "gate"]

PHASE_NAMES: dict[Phase, str] = {
    "base-eval": "Score base",
    "sft": "SFT",
    "sft-eval": "Score SFT",
    "rl": "RL",
    "rl-eval": "Score RL",
    "gate": "Release gate",
}
SCORING: dict[Stage, Phase] = {"base": "base-eval", "sft": "sft-eval", "rl": "rl-eval"}


@dataclass(frozen=True)
class Activity:
    """What a run whose status is `running` is doing."""

    state: Literal["queued", "downloading", "loading", "working", "paused"]


@dataclass(frozen=True)
class Downloading:
    done: int  # bytes of the model's weights
    total: int


@dataclass(frozen=True)
class Progress:
    phase: Phase
    done: int  # steps when training, episodes when scoring
    total: int
    seconds_left: float | None = None  # for the whole run


@dataclass(frozen=True)
class Measured:
    """Numbers for the plots; one step may send several of these.

    Both stages: loss, grad_norm, tokens_per_second, memory_gb, and on checked steps held_out.
    RL adds: reward, reward_<part>, success, kl, entropy, length, ratio_gap, clipped, no_signal, all_wrong,
    failures, answered_<class>. Steps count from 1; step 0 of RL is the starting point's held_out.
    """

    stage: Stage
    step: int
    values: dict[str, float]


@dataclass(frozen=True)
class Episodes:
    """Demonstrations (sft, train, step 0), rollouts (rl, train), checks (eval) or scoring (probe).

    The rollouts of one task at one step form a group.
    """

    stage: Stage
    split: Split
    step: int
    episodes: tuple[Episode, ...]
    advantages: tuple[float, ...] = ()  # one for each rollout


@dataclass(frozen=True)
class Scored:
    stage: Stage
    score: StageScore


@dataclass(frozen=True)
class Gated:
    gate: Gate


@dataclass(frozen=True)
class Logged:
    text: str
    notice: bool = False  # worth interrupting the user for, and written in plain language


@dataclass(frozen=True)
class Spent:
    """Totals over every sitting of the run so far."""

    seconds: float
    peak_gb: float
    rl_steps_done: int


@dataclass(frozen=True)
class Ended:
    status: Status
    error: str = ""  # one readable sentence
    details: str = ""  # the traceback, to copy


Event = Activity | Downloading | Progress | Measured | Episodes | Scored | Gated | Logged | Spent | Ended
Emit = Callable[[Event], None]
Listener = Callable[[str, Event], None]  # run id, event

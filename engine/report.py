"""What a run found. Scripts rely on these field names."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from engine.episode import Stage

Status = Literal["running", "finished", "cancelled", "interrupted", "failed"]


class StageScore(BaseModel):
    n: int
    success: float  # macro-averaged over the pack's classes
    interval: tuple[float, float]  # two-sided, 95%
    # Fractions: exact_quotes (of the replies that cite; absent if none do), unsupported (in evidence packs),
    # invalid, accuracy and macro_f1 (of the answer alone), answered_<class>, recall_<class>.
    # Also the mean reward, and the count of failures.
    metrics: dict[str, float]


class Comparison(BaseModel):
    """One stage against the one that stood before it, task by task on the probe."""

    stage: Stage
    over: Stage
    gain: float
    gain_at_least: float  # the one-sided 95% bound
    fixed: int
    broke: int
    bad_rise: float
    passed: bool
    reason: str


class Gate(BaseModel):
    released: Stage | None = None
    reason: str = "The run has not reached the gate."
    comparisons: list[Comparison] = []
    probe_uses: int = 1  # rounds of this line that the probe has judged, this one included


class Report(BaseModel):
    id: str
    name: str
    created: datetime
    status: Status
    pack: str
    model: str
    seconds: float = 0.0
    peak_gb: float = 0.0
    rl_steps_done: int = 0
    ranks: int = 1
    scoreboard: dict[Stage, StageScore] = {}
    gate: Gate = Gate()
    error: str = ""

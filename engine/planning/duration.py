"""How long a run should take: its work in tokens, over this machine's measured speed."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from contextlib import suppress

from engine.config import MAX_STEPS, RunConfig
from engine.events import Phase
from engine.files import atomic
from engine.hub.shape import Shape
from engine.paths import data_dir
from engine.planning.machine import Machine
from engine.planning.workload import Workload

EFFICIENCY = 0.55  # of the machine's matrix-product speed, until a run has measured this model
MAX_TOKENS_PER_SECOND = 4000  # beyond this Python, not the device, sets the pace
DIVERGING = 0.25  # of a trained model's sampled tokens are not shared with the rest of its group
TEACHING = 0.6  # of groups have mixed rewards
SFT_SHARE = 0.65  # of a time budget, after scoring


def phase_work(config: RunConfig, shape: Shape, work: Workload) -> dict[Phase, float]:
    """For each phase that will run, in units of one token forward through the whole model."""
    trained = min(config.lora.layers or shape.layers, shape.layers) / shape.layers
    check = min(config.eval_tasks, work.checks) * work.own
    phases: dict[Phase, float] = {"base-eval": work.probe * (work.own - work.sampled + config.episode.max_new_tokens)}
    if config.sft.enabled and work.demos:
        tokens = config.sft.steps(work.demos) * (work.shared + config.sft.batch_size * work.own)
        unfrozen = min(tokens, work.demos * work.own) * (1 - trained)
        phases["sft"] = 1.7 * trained * tokens + unfrozen + config.sft.checks * check
        phases["sft-eval"] = work.probe * work.own
    if config.rl.enabled:
        group = work.own + (config.rl.group_size - 1) * work.sampled * DIVERGING
        step = config.rl.tasks_per_step * group * (1.3 + TEACHING * trained * (2.5 if config.rl.kl else 1.7))
        phases["rl"] = config.rl.steps * step + config.rl.checks * check
        phases["rl-eval"] = work.probe * work.own
    return phases


def within_budget(config: RunConfig, seconds: Callable[[RunConfig], float]) -> RunConfig:
    """The most steps that fit in `config.minutes`. SFT comes first, up to its epochs or its share of the time."""

    def having(sft: int, rl: int) -> RunConfig:
        sections = {
            "sft": config.sft.model_copy(update={"max_steps": sft}),
            "rl": config.rl.model_copy(update={"steps": rl}),
        }
        return config.model_copy(update=sections)

    def most(cost: Callable[[int], float], allowed: float) -> int:
        """Past its last epoch a stage's cost stops rising, and the count stops with it."""
        steps = range(1, MAX_STEPS + 1)
        return bisect_left(steps, cost(max(bisect_right(steps, allowed, key=cost), 1)), key=cost) + 1

    least, budget = seconds(having(1, 1)), 60 * config.minutes
    sft = most(
        lambda steps: seconds(having(steps, 1)), least + (SFT_SHARE if config.rl.enabled else 1) * (budget - least)
    )
    return having(sft, most(lambda steps: seconds(having(sft, steps)), budget))


def tokens_per_second(model: str, shape: Shape, machine: Machine) -> float:
    expected = min(EFFICIENCY * machine.gflops * 1e9 / (2 * shape.parameters), MAX_TOKENS_PER_SECOND)
    return measured_speeds().get(model, expected)


def measured_speeds() -> dict[str, float]:
    with suppress(OSError, ValueError):
        return json.loads((data_dir() / "speeds.json").read_bytes())
    return {}


def record_speed(model: str, speed: float) -> None:
    with atomic(data_dir() / "speeds.json") as file:
        file.write(json.dumps({**measured_speeds(), model: speed}, indent=2).encode())


class Forecast:
    """Time left in a run under way. The expected speed gives way to the observed one as work gets done."""

    def __init__(self, phases: dict[Phase, float], speed: float) -> None:
        self.phases, self.expected = phases, speed

    @property
    def total(self) -> float:
        return sum(self.phases.values())

    def skip(self, phase: Phase) -> None:
        self.phases[phase] = 0

    def left(self, phase: Phase, fraction: float, seconds: float) -> float:
        order = list(self.phases)
        done = sum(self.phases[p] for p in order[: order.index(phase)]) + fraction * self.phases[phase]
        prior = 0.1 * self.total
        return (self.total - done) * (seconds + prior / self.expected) / (done + prior)

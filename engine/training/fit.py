"""The loop that SFT and RL share: step, check on the eval split, keep the best, checkpoint."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from engine.envs.terminal import Terminal
from engine.episode import STAGE_NAMES
from engine.errors import Diverged
from engine.events import Episodes, Logged, Measured
from engine.model.adapter import save_adapter
from engine.model.device import memory_gb
from engine.model.learner import Learner, save_checkpoint
from engine.model.loss import Example
from engine.model.ring import sum_over_ranks
from engine.model.tree import even_runs
from engine.paths import adapter_dir
from engine.training.run import Run
from engine.training.scoreboard import stage_score

WARM_UP = 0.08  # of the steps
CHECKPOINT_SECONDS = 20  # steps since the last one are repeated exactly, so more often would only wear the disk
COLLAPSE = 0.25  # a fall in the held-out score that no run recovers from in the time it has
PATIENCE = 4  # steps without one success, after which RL has nothing to build on
ALARM = 0.25  # rollouts that succeed this much less often than at the start bring the next check forward


class Position(BaseModel):
    """With the seed, the step settles the data's order and every random draw."""

    step: int = 0
    best: tuple[float, float] | None = None  # held-out success, then reward to break ties
    best_step: int = 0
    hopeful: bool = False  # some rollout has succeeded
    stopped: str = ""  # why the stage ended early


class Stop(Exception):
    """There is no point in going on."""


@dataclass(frozen=True)
class Course:
    stage: Literal["sft", "rl"]
    steps: int
    checks: Collection[int]  # steps after which the eval split is scored
    step: Callable[[int], Awaitable[dict[str, float]]]
    start: float = 0.0  # held-out success before the first step


def spaced(count: int, first: int, last: int) -> set[int]:
    """`count` steps evenly spread after `first`, ending with `last`."""
    return {max(round(first + (last - first) * n / count), 1) for n in range(1, count + 1)}


def pace(step: int, steps: int) -> float:
    """The share of the learning rate. It falls to nothing, so that the last batches cannot sway the result."""
    warm = math.ceil(WARM_UP * steps)
    return min(step / warm, (steps + 1 - step) / (steps + 1 - warm))


async def update(run: Run, learner: Learner, examples: Sequence[Example], learning_rate: float) -> dict[str, float]:
    gradient, values = await shared_gradient(run, learner, examples)
    return {**values, "grad_norm": await run.model.call(learner.apply, gradient, learning_rate)}


async def shared_gradient(run: Run, learner: Learner, examples: Sequence[Example]) -> tuple[Any, dict[str, float]]:
    """The examples' weights are those of the whole batch, so the ranks' gradients only need adding."""
    own = examples[even_runs([example.ids for example in examples], run.team.size)[run.team.rank]]

    async def gather() -> tuple[Any, dict[str, float]]:
        batches = learner.gradient(own, sum(len(example.targets) for example in examples))
        whole = None
        while own and (totals := await run.model.call(next, batches, None)):
            whole = totals
        return whole or (await run.model.call(learner.no_gradient), {})

    gradient, values = await run.model.within_memory(gather)
    parts = await run.team.gather(values)  # also so that no rank spins in the ring while another is still at work
    gradient = await run.model.urgent(sum_over_ranks, gradient) if run.team.size > 1 else gradient
    return gradient, {name: sum(part.get(name, 0) for part in parts) for name in parts[0]}


async def fit(run: Run, learner: Learner, course: Course) -> Position:
    """Leaves the best adapter in the run's folder, if any step was checked."""
    call, path = run.model.call, run.folder / f"{course.stage}-checkpoint.safetensors"
    position = Position()
    if path.exists() and (stored := await call(learner.restore, path)):
        position = Position.model_validate_json(stored)
    elif path.exists():  # the same seed leads to the same place
        run.emit(Logged(f"The checkpoint was damaged, so {STAGE_NAMES[course.stage]} starts again.", notice=True))
    snapshot, saved = await call(learner.snapshot), time.monotonic()
    try:
        run.progress(course.stage, position.step, course.steps)
        while position.step < course.steps and not position.stopped:
            following = await _advance(run, learner, course, position)
            await run.team.gather(None)  # a checkpoint must never be ahead of the store
            snapshot, position = await call(learner.snapshot), following
            run.progress(course.stage, position.step, course.steps)
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                await call(save_checkpoint, path, snapshot, position.model_dump_json())
                saved = time.monotonic()
    finally:  # done, cancelled or failed: the last whole step is kept
        await asyncio.shield(run.model.urgent(save_checkpoint, path, snapshot, position.model_dump_json()))
    return position


async def _advance(run: Run, learner: Learner, course: Course, before: Position) -> Position:
    step, name = before.step + 1, STAGE_NAMES[course.stage]
    position = before.model_copy(update={"step": step})
    try:
        started = time.monotonic()
        values = await course.step(step)
        values["tokens_per_second"] = values.pop("tokens") / (time.monotonic() - started)
        run.emit(Measured(course.stage, step, {**values, "memory_gb": memory_gb()}))
        # A Harbor task's own tests may give part marks, which are something to build on.
        parts = [value for key, value in values.items() if key.startswith("reward_") and isinstance(run.env, Terminal)]
        position.hopeful |= max([values.get("success", 1), *parts]) > 0
        if step >= PATIENCE and not position.hopeful and not course.start:
            raise Stop("no attempt has succeeded yet, so the model needs demonstrations to learn from first")
        if step in course.checks or values.get("success", 1) < course.start * ALARM:
            score = await _check(run, learner, course, step) if run.checks else (0.0, 0.0)  # then the last is kept
            if position.best is None or score >= position.best:
                position.best, position.best_step = score, step
                folder = adapter_dir(run.folder, course.stage)
                await run.model.call(save_adapter, learner.adapter, folder, run.model.name)
            if score[0] < (peak := max(course.start, position.best[0])) - COLLAPSE:
                raise Stop(f"its held-out score fell from {peak:.0%} to {score[0]:.0%}; try a lower learning rate")
    except (Stop, Diverged) as reason:
        position.stopped = f"{name} stopped at step {step}: {reason}."
        run.emit(Logged(position.stopped, notice=True))
    return position


async def _check(run: Run, learner: Learner, course: Course, step: int) -> tuple[float, float]:
    episodes = await run.evaluate(learner.adapter, run.checks)
    score = stage_score(episodes, run.env.classes)
    run.emit(Episodes(course.stage, "eval", step, tuple(episodes)))
    run.emit(Measured(course.stage, step, {"held_out": score.success}))
    run.emit(Logged(f"{STAGE_NAMES[course.stage]} step {step}: {score.success:.1%} on {score.n} held-out tasks."))
    return score.success, score.metrics["reward"]

"""SFT: learn to say what the demonstrations say. Only the assistant's own tokens carry loss."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

from engine.chat.transcript import sequences
from engine.envs.harnesses import SHELL
from engine.episode import Episode, Task
from engine.errors import InputError
from engine.events import Episodes, Logged, Measured
from engine.model.adapter import Adapter
from engine.model.learner import Learner
from engine.model.loss import Example
from engine.order import grouped, mixed
from engine.packs.audit import why_not
from engine.training.fit import Course, Position, fit, pace, spaced, update
from engine.training.rollouts import demonstrate
from engine.training.run import Run

ALWAYS_SHOWN = 1000  # demonstrations that are spelled and stored, even if SFT will not get to them all
AT_ONCE = 8


def examples_of(demo: Episode, limit: int) -> list[Example]:
    """Cut to the limit; a demonstration with no answer token left gives nothing."""
    cut = [Example(ids[:limit], tuple(at for at in own if at < limit), 0.0) for ids, own, _ in sequences(demo.turns)]
    return [replace(example, ids=example.ids[: example.targets[-1] + 1]) for example in cut if example.targets]


def in_order(tasks: Sequence[Task], seed: int) -> Iterator[Task]:
    """Endless. Demonstrations of one question stay together: their contrast teaches, and they share tokens."""
    families = grouped(tasks, lambda task: task.asked)
    for epoch in count():
        for family in mixed(families, lambda family: family[0].kind, [seed, epoch]):
            yield from family


async def demonstrations(run: Run) -> list[Episode]:
    if not run.config.sft.enabled:
        return []
    tasks, config = [task for task in run.train if task.demo], run.config.sft
    shown = ALWAYS_SHOWN * (run.config.episode.harness == SHELL)  # an outside harness takes seconds over each
    if len(tasks) > (most := max(config.max_steps * config.batch_size, shown)):
        run.emit(Logged(f"The pack has {len(tasks):,} demonstrations, and SFT draws on {most:,} of them."))
        tasks = list(islice(in_order(tasks, run.config.seed), most))
    demos = await run.team.share(len(tasks), lambda among: _demonstrate(run, [tasks[at] for at in among]), deal=True)
    if run.env.interactive and (failed := [demo for demo in demos if not demo.success]):
        if not (demos := [demo for demo in demos if demo.success]):
            raise InputError(f"No demonstration succeeds. {why_not(failed[0])}")
        run.emit(
            Logged(f"{len(failed)} demonstrations fail, {failed[0].task.id} first, and are left out.", notice=True)
        )
    if demos and not any(examples_of(demo, _limit(run)) for demo in demos):
        raise InputError(f"No demonstration reaches its answer within {_limit(run)} tokens. Raise sft.max_tokens.")
    return demos


async def _demonstrate(run: Run, tasks: Sequence[Task]) -> list[Episode]:
    demos: list[Episode] = []
    for at in range(0, len(tasks), AT_ONCE):
        demos += await asyncio.gather(*(demonstrate(run.model, run.env, task) for task in tasks[at : at + AT_ONCE]))
    return demos


def _limit(run: Run) -> int:
    return min(run.config.sft.max_tokens, run.model.context)


async def train_sft(run: Run, adapter: Adapter, demos: Sequence[Episode]) -> Position:
    config = run.config.sft
    examples = {demo.task.id: examples_of(demo, _limit(run)) for demo in demos}
    usable = [demo.task for demo in demos if examples[demo.task.id]]
    answer_tokens = sum(len(turn.sampled) for demo in demos for turn in demo.turns)
    kept = sum(len(example.targets) for own in examples.values() for example in own) / answer_tokens
    run.emit(Episodes("sft", "train", 0, tuple(demos)))
    run.emit(Measured("sft", 0, {"answer_tokens_kept": kept}))
    run.emit(Logged(f"SFT has {len(usable)} demonstrations, and keeps {kept:.1%} of their answer tokens.", kept < 0.9))

    steps, size = config.steps(len(usable)), min(config.batch_size, len(usable))
    order = list(islice(in_order(usable, run.config.seed), steps * size))
    if len(order) < len(usable):
        run.emit(Logged(f"In {steps} steps it sees {len(order)} of them. A longer preset sees more."))
    learner = await run.model.call(Learner, run.model.network, adapter, run.plan.batch_tokens)

    async def step(number: int) -> dict[str, float]:
        batch = [example for task in order[(number - 1) * size : number * size] for example in examples[task.id]]
        weight = 1 / sum(len(example.targets) for example in batch)
        batch = [replace(example, weight=weight) for example in batch]
        values = await update(run, learner, batch, config.learning_rate * pace(number, steps))
        return {**values, "tokens": sum(len(example.ids) for example in batch)}

    return await fit(run, learner, Course("sft", steps, spaced(config.checks, steps // 2, steps), step))

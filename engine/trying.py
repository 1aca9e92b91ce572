"""Trying models outside a run: scoring one on a probe, and putting one question to a run's stages."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from engine.candidate import resolve, trained_stages
from engine.config import episode_with, with_reply_room
from engine.envs.harnesses import settled_episode
from engine.envs.registry import make_environment, playable
from engine.episode import Episode, Message, Stage, Task
from engine.errors import InputError
from engine.files import atomic
from engine.manifest import read_run_folder
from engine.order import mixed
from engine.packs.folder import MAX_QUESTION_CHARS
from engine.packs.library import load_pack
from engine.packs.pack import Pack
from engine.paths import saved_adapter
from engine.planning.harness import check_harness
from engine.planning.memory import make_plan
from engine.planning.preflight import check_machine
from engine.planning.workload import measure_workload, reply_tokens
from engine.report import StageScore
from engine.sandbox.code import require_sandbox
from engine.studio import Studio
from engine.training.scoreboard import stage_score


async def evaluate(
    studio: Studio,
    name: str,
    pack_name: str | None,
    progress: Callable[[int, int], None],
    answers: Path | None = None,
    options: Mapping[str, Any] | None = None,
) -> StageScore:
    """`answers` is where to save a JSON object from task id to answer, which is PubMedQA's format for predictions."""
    if answers and answers.is_dir():
        raise InputError(f"{answers} is a folder. Name a file for the predictions.")
    machine = await studio.machine()
    check_machine(machine).refuse_failures()
    candidate = await asyncio.to_thread(resolve, studio.store, name)
    pack = await asyncio.to_thread(lambda: load_pack(pack_name) if pack_name else candidate.pack)
    if pack is None:
        raise InputError("Name the pack whose probe to score, with --pack.")
    if pack.info.runs_code:
        await asyncio.to_thread(require_sandbox)
    if not pack.splits["probe"]:
        raise InputError(f"The probe of {pack.info.name} is empty.")
    config = candidate.config
    if not (pack.info.fixed_form or (candidate.pack and candidate.pack.digest == pack.digest)):
        config = with_reply_room(config, reply_tokens(pack))
    usual = {} if pack.info.environment == "terminal" else {"episode.harness": "shell"}
    episode = settled_episode(episode_with(config.episode, {**usual, **(options or {})}))
    check_harness(episode, pack, candidate.files.shape.context)
    config = config.model_copy(update={"episode": episode})
    pack = await asyncio.to_thread(playable, pack, episode)
    env, probe, done = make_environment(pack, config.episode), pack.splits["probe"], count(1)
    plan = make_plan(candidate.files.shape, machine, config, await measure_workload(pack, env))
    model, adapter = await candidate.load(studio)
    from engine.training.rollouts import Sampling, play

    sampling = Sampling(config.episode.max_new_tokens, plan.lanes)
    groups = await play(model, adapter, env, probe, sampling, on_group=lambda _: progress(next(done), len(probe)))
    episodes = [group[0] for group in groups]
    if answers:
        with atomic(answers) as file:
            file.write(to_json({e.task.id: e.outcome.answer if e.outcome else "" for e in episodes}, indent=2))
    return stage_score(episodes, env.classes)


@lru_cache(maxsize=4)
def suggestions(run_id: str, most: int = 12) -> list[str]:
    """Questions that the run was never trained on, and whose gold answer is known."""
    tasks = [task for task in read_run_folder(run_id)[1].splits["eval"] if not task.hidden]
    return [task.question for task in mixed(tasks, lambda task: task.kind, [0])[:most]]


def task_for(pack: Pack, question: str) -> Task:
    """The pack's own task, with its gold answer, if this is one of its questions."""
    words = question.casefold().split()
    if not 0 < len(question.strip()) <= MAX_QUESTION_CHARS:
        raise InputError(f"Ask a question of 1 to {MAX_QUESTION_CHARS:,} characters.")
    known = (
        t for tasks in pack.splits.values() for t in tasks if not t.hidden and t.question.casefold().split() == words
    )
    return next(known, Task("asked", question.strip()))


async def compare(
    studio: Studio,
    run_id: str,
    question: str,
    stages: Sequence[Stage] = (),
    watch: Callable[[Stage, Sequence[Message]], None] | None = None,
) -> dict[Stage, Episode]:
    """The stages answer at once, on one copy of the weights."""
    run_id = studio.store.report(run_id).id
    base = await asyncio.to_thread(resolve, studio.store, f"{run_id}:base")
    _, pack = await asyncio.to_thread(read_run_folder, run_id)
    task = task_for(pack, question)
    env = await asyncio.to_thread(make_environment, pack, base.config.episode)

    async def answer(stage: Stage) -> Episode:
        model, adapter = await replace(base, adapter=saved_adapter(run_id, stage)).load(studio)
        from engine.training.rollouts import Sampling, play

        sampling = Sampling(base.config.episode.max_new_tokens, lanes=1)
        return (await play(model, adapter, env, [task], sampling, watch=partial(watch, stage) if watch else None))[0][0]

    stages = stages or trained_stages(run_id)
    return dict(zip(stages, await asyncio.gather(*map(answer, stages)), strict=True))

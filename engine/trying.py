"""Trying models outside a run: scoring one on a probe, and putting one question to a run's stages."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from engine.config import RunConfig, make_config
from engine.envs.registry import make_environment
from engine.episode import STAGES, Episode, Message, Stage, Task
from engine.errors import InputError
from engine.hub.files import ModelFiles, find_model
from engine.manifest import read_run_folder
from engine.packs.folder import MAX_QUESTION_CHARS
from engine.packs.library import load_pack
from engine.packs.pack import Pack
from engine.paths import adapter_dir, run_dir
from engine.planning.memory import make_plan
from engine.planning.preflight import check_machine
from engine.planning.workload import measure_workload
from engine.report import StageScore
from engine.studio import Studio
from engine.training.order import mixed
from engine.training.scoreboard import stage_score

if TYPE_CHECKING:
    from engine.model.adapter import Adapter
    from engine.training.model import Model


@dataclass(frozen=True)
class Candidate:
    files: ModelFiles
    config: RunConfig
    adapter: Path | None = None
    pack: Pack | None = None  # the one it was trained on

    async def load(self, studio: Studio) -> "tuple[Model, Adapter | None]":
        model = await studio.load(self.files, self.config.weights)
        from engine.model.adapter import load_adapter

        return model, await model.call(load_adapter, self.adapter) if self.adapter else None


def trained_stages(run_id: str) -> list[Stage]:
    """Base, and each stage that has saved an adapter so far."""
    return [s for s in STAGES if s == "base" or (adapter_dir(run_dir(run_id), s) / "adapters.safetensors").exists()]


def resolve(studio: Studio, name: str) -> Candidate:
    """A Hugging Face id, a folder, a run (the stage that it released), or RUN:base, RUN:sft or RUN:rl."""
    run_id, _, stage = name.partition(":")
    if not studio.store.exists(run_id):
        if stage in STAGES or not ("/" in name or Path(name).is_dir()):
            raise InputError(f"“{name}” is not a run, a folder, or a Hugging Face id such as owner/name.")
        return Candidate(find_model(name), make_config({}))
    report = studio.store.report(run_id)
    stages = trained_stages(report.id)
    wanted = stage.lower() or report.gate.released
    if wanted not in stages:
        lacks = f"has no stage “{stage}”" if stage else "released nothing"
        raise InputError(f"The run {report.id} {lacks}. Name one of {', '.join(f'{report.id}:{s}' for s in stages)}.")
    manifest, pack = read_run_folder(report.id)
    adapter = None if wanted == "base" else adapter_dir(run_dir(report.id), wanted)
    return Candidate(find_model(manifest.config.model, manifest.model_revision), manifest.config, adapter, pack)


async def evaluate(
    studio: Studio, name: str, pack_name: str | None, progress: Callable[[int, int], None]
) -> StageScore:
    machine = await studio.machine()
    check_machine(machine).refuse_failures()
    candidate = await asyncio.to_thread(resolve, studio, name)
    pack = await asyncio.to_thread(load_pack, pack_name) if pack_name else candidate.pack
    if pack is None:
        raise InputError("Name the pack whose probe to score, with --pack.")
    env, probe, done = make_environment(pack, candidate.config.episode), pack.splits["probe"], count(1)
    plan = make_plan(candidate.files.shape, machine, candidate.config, await measure_workload(pack, env))
    model, adapter = await candidate.load(studio)
    from engine.training.rollouts import Sampling, play

    sampling = Sampling(candidate.config.episode.max_new_tokens, plan.lanes)
    groups = await play(model, adapter, env, probe, sampling, on_group=lambda _: progress(next(done), len(probe)))
    return stage_score([group[0] for group in groups], env.classes)


@lru_cache(maxsize=4)
def suggestions(run_id: str, most: int = 12) -> list[str]:
    """Questions that the run was never trained on, and whose gold answer is known."""
    tasks = [task for task in read_run_folder(run_id)[1].splits["eval"] if not task.hidden]
    return [task.question for task in mixed(tasks, lambda task: task.answer, [0])[:most]]


def task_for(pack: Pack, question: str) -> Task:
    """The pack's own task, with its gold answer, if this is one of its questions."""
    words = question.casefold().split()
    if not 0 < len(question.strip()) <= MAX_QUESTION_CHARS:
        raise InputError(f"Ask a question of 1 to {MAX_QUESTION_CHARS} characters.")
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
    base = await asyncio.to_thread(resolve, studio, f"{run_id}:base")
    assert base.pack
    task = task_for(base.pack, question)
    env = await asyncio.to_thread(make_environment, base.pack, base.config.episode)

    async def answer(stage: Stage) -> Episode:
        folder = None if stage == "base" else adapter_dir(run_dir(run_id), stage)
        model, adapter = await Candidate(base.files, base.config, folder).load(studio)
        from engine.training.rollouts import Sampling, play

        sampling = Sampling(base.config.episode.max_new_tokens, lanes=1)
        return (await play(model, adapter, env, [task], sampling, watch=partial(watch, stage) if watch else None))[0][0]

    stages = stages or trained_stages(run_id)
    return dict(zip(stages, await asyncio.gather(*map(answer, stages)), strict=True))

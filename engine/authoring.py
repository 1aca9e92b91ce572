"""Making and trying packs, where that takes a model."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.candidate import is_trained, resolve
from engine.config import EpisodeConfig
from engine.envs.protocol import Scripted
from engine.envs.registry import make_environment
from engine.episode import Episode, Message, Task
from engine.errors import InputError
from engine.hub.files import ModelFiles, find_model
from engine.making import goal, questions
from engine.making.documents import read_documents
from engine.making.draft import Draft
from engine.making.forms import Fill
from engine.packs.audit import solved
from engine.packs.pack import Pack
from engine.packs.search import Index
from engine.planning.preflight import check_machine
from engine.studio import Studio
from engine.wording import message_text

if TYPE_CHECKING:
    from engine.training.writer import Writer

Progress = Callable[[int, int], None]


async def _files(studio: Studio, model: str) -> ModelFiles:
    """Forms are filled in by base weights, whatever adapter is named."""
    name = model or (await studio.machine()).default_model
    return await asyncio.to_thread(
        lambda: resolve(studio.store, name).files if is_trained(studio.store, name) else find_model(name)
    )


async def _writer(studio: Studio, model: str) -> "Writer":
    check_machine(await studio.machine()).refuse_failures()
    loaded = await studio.load(await _files(studio, model), "auto")
    from engine.training.writer import Writer

    return Writer(loaded)


async def author(studio: Studio, model: str) -> tuple[Fill, str]:
    """With the model's name for the pack's credit, which must not give away a folder's path."""
    writer = await _writer(studio, model)
    from engine.training.writer import Unfinished

    async def fill(messages: Sequence[Message], schema: dict[str, Any], seed: Sequence[int]) -> Any:
        with suppress(Unfinished):
            return await writer.fill(messages, schema, seed)

    return fill, Path(writer.model.name).name


async def from_documents(
    studio: Studio, folder: Path, own: Path | None, model: str, count: int, progress: Progress
) -> Draft:
    corpus, skipped = await asyncio.to_thread(read_documents, folder)
    index, writer = await asyncio.to_thread(Index, corpus), ""
    if own:
        tasks, dropped = await asyncio.to_thread(questions.own_questions, own, index)
    else:
        fill, writer = await author(studio, model)
        tasks, dropped = await questions.written_questions(fill, corpus, index, count, progress)
    return await asyncio.to_thread(questions.evidence_draft, folder, index, tasks, skipped + dropped, writer)


async def from_goal(studio: Studio, said: str, model: str, count: int, progress: Progress) -> Draft:
    simulated, wanted = goal.read_goal(said)
    fill, writer = await author(studio, model)
    if simulated:
        return await goal.simulator(fill, wanted, writer, progress)
    return await goal.demonstrations(fill, wanted, writer, count, progress)


async def try_reply(studio: Studio, pack: Pack, task: Task, reply: str, model: str = "") -> Episode:
    """As training would grade it, after the demonstration's tool calls. A simulator's actions go between commas."""
    env = await asyncio.to_thread(make_environment, pack, EpisodeConfig())
    calls = [m for m in (await solved(env, task))[len(env.opening(task)) : -1] if m.calls]
    said = [part.strip() for part in reply.split(",")] if pack.info.simulator else [reply]
    judged = any(grader.kind == "judge" for grader in pack.info.graders)
    judge = (await _writer(studio, model)).fill if judged else None
    return await env.run(task, Scripted([*calls, *(Message("assistant", text) for text in said)], judge))


async def training_text(studio: Studio, pack: Pack, task: Task, model: str = "") -> list[tuple[str, bool]]:
    """The exact text, in pieces, each with whether it carries loss. A model is never downloaded just for this."""
    env = await asyncio.to_thread(make_environment, pack, EpisodeConfig())
    try:
        files = await _files(studio, model)
    except InputError:
        files = None
    if not (files and files.installed):
        note = "Once the model is installed, this is shown in its own chat template.\n\n"
        talk = [(f"{m.role}: {message_text(m)}\n", m.role == "assistant") for m in await solved(env, task)]
        return [(note, False), *talk]
    loaded = await studio.load(files, "auto")
    from engine.training.rollouts import demonstrate

    turns, decode = (await demonstrate(loaded, env, task)).turns, loaded.renderer.tokenizer.decode
    return [(decode(list(ids)), own) for turn in turns for ids, own in ((turn.added, False), (turn.sampled, True))]

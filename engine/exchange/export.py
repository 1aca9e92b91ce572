"""Exports. Each is built aside, reloaded and compared with its source, and only then put in place."""

import asyncio
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from engine.candidate import Candidate, resolve
from engine.episode import Message, Task
from engine.errors import HoneError, InputError
from engine.exchange.cards import model_card, modelfile
from engine.hub.adapters import CONFIG
from engine.planning.preflight import check_machine
from engine.studio import Studio

if TYPE_CHECKING:
    from engine.model.adapter import Adapter
    from engine.training.model import Model

Format = Literal["mlx", "peft", "merged"]

MAX_DIVERGENCE = 0.01  # nats a token; rounding to 16 bits stays far below, and a lost adapter is far above
COMPARED_TOKENS = 400
SMALL_TALK = (Message("user", "Why is the sky blue?"), Message("assistant", "Air scatters blue light most."))


@dataclass(frozen=True)
class Exported:
    model: str
    format: Format
    folder: Path
    divergence: float  # mean KL from the source, after reloading


async def export(studio: Studio, name: str, form: Format, out: Path) -> Exported:
    out = out.expanduser().resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already holds something. Choose a new or empty folder.")
    source = await asyncio.to_thread(resolve, studio.store, name)
    if source.adapter is None and form != "merged":
        raise InputError(f"{source.name} is a base model, so it has no adapter to export.")
    check_machine(await studio.machine()).refuse_failures()
    env = await asyncio.to_thread(source.environment)
    example, talk = None, list(SMALL_TALK)
    if env and source.pack:  # a made-up question, so that no training data leaves with the model
        example = env.opening(Task("", "<your question>"))
        task = source.pack.splits["eval"][0]
        talk = list((await env.run(task, env.expert(task))).messages)
    model, adapter = await source.load(studio)
    schemas = [tool.schema for tool in env.tools] if env else []
    ids = model.renderer.opening(talk, schemas)[:COMPARED_TOKENS]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
    with scratch:
        (folder := Path(scratch.name, "export")).mkdir()
        gap = await model.call(_write, source, model, adapter, form, folder, ids)
        if not gap < MAX_DIVERGENCE:
            raise HoneError(
                f"Reloaded, the export differs from {source.name} by {gap:.3f} nats a token, so it was not kept."
            )
        (folder / "README.md").write_text(
            model_card(source, form, model.renderer, example, schemas, gap), encoding="utf-8"
        )
        if form == "merged":
            (folder / "Modelfile").write_text(modelfile(model.renderer, example, schemas), encoding="utf-8")
        out.mkdir(exist_ok=True)  # not replaced, since a shell may be standing in it
        for file in folder.iterdir():
            file.replace(out / file.name)
    return Exported(source.name, form, out, gap)


def _write(
    source: Candidate, model: "Model", adapter: "Adapter | None", form: Format, folder: Path, ids: list[int]
) -> float:
    from engine.model import formats
    from engine.model.adapter import save_adapter
    from engine.model.network import Network

    files, network = source.files, model.network
    if form != "mlx":
        formats.check_names(adapter, files.folder)
    if form == "merged" or adapter is None:
        formats.save_merged(adapter, files.folder, source.config.weights == "4bit", folder)
        return formats.divergence(ids, (network, adapter), (Network(folder), None))
    if form == "peft":
        formats.save_peft(adapter, folder, files.name, files.revision)
    else:
        save_adapter(adapter, folder, files.name)
    reloaded = formats.read_published(folder, json.loads((folder / CONFIG).read_bytes()), network)
    return formats.divergence(ids, (network, adapter), (network, reloaded))

"""Saves a small data folder as this version writes it, for every later one to open: `python -m tools.keep_store`."""

import json
import os
import random
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from app.cli.console import open_studio
from engine.assistant import agents, chat
from engine.assistant.improve import Wish, improve
from engine.assistant.records import Conversation
from engine.config import make_config
from engine.events import Progress
from engine.making.draft import save
from engine.making.harbor import import_tasks
from engine.making.scenarios import simulator_draft
from engine.model import tiny
from engine.packs.builders.shell import write_task
from engine.packs.library import list_packs, load_pack
from engine.selfcheck import samples
from engine.store.traces import Filter

SMALL = {"lora.rank": 1, "lora.layers": 1, "sft.max_steps": 4, "rl.steps": 1, "rl.tasks_per_step": 1}


async def fill(studio, home):
    """A finished run, and one that was cancelled with a checkpoint."""
    model = await studio.runtime.model.call(tiny.make_model, home / "model", tiny.QWEN3 | {"num_hidden_layers": 1})
    samples.make_pack(home / "packs" / "tiny")
    save(simulator_draft("workflow"), "workflow")
    write_task(home / "task", random.Random(0))
    save(import_tasks(home / "task"), "harbor")
    await chat.say(studio, Conversation(model=str(model)), "Hello", manner=chat.Manner(max_tokens=4, seed=0))
    await improve(studio, str(model), Wish("Write one().", tests="assert one() == 1", tries=1, max_tokens=4))
    await agents.work(studio, str(model), home / "task", "Tidy up")

    def cancel(run_id, event):
        if isinstance(event, Progress) and (event.phase, event.done) == ("sft", 2):
            studio.runtime.submit(studio.cancel(run_id))

    for pack, listeners in (("workflow", []), ("tiny", [cancel])):
        studio.listeners[:] = listeners
        config = make_config(samples.OPTIONS | SMALL | {"pack": pack, "model": str(model)})
        await studio.wait(await studio.start((await studio.preflight(config)).require()))
    runs = [
        {
            "report": report.model_dump(mode="json"),
            "traces": [trace.as_json() for trace in studio.store.traces.each(Filter(report.id))],
            "loss": studio.store.curves(report.id)["sft", "loss"][1],
        }
        for report in studio.store.reports()
    ]
    records = {
        name: [one.model_dump(mode="json") for one in shelf.all()] for name, shelf in vars(studio.shelves).items()
    }
    return {
        "runs": runs,
        "records": records,
        "packs": [load_pack(pack.name).digest for pack in list_packs() if pack.own],
    }


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HONE_HOME"] = folder
        with open_studio() as opened:
            expected = opened.runtime.submit(fill(opened, Path(folder))).result()
        Path(folder, "expected.json").write_text(json.dumps(expected), encoding="utf-8")
        with tarfile.open(f"tests/faults/stores/{version('hone-studio')}.tar.xz", "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)

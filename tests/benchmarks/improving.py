"""Each of `improve`'s methods on the same requests: `python -m tests.benchmarks.improving [COUNT] [MODEL]`.

The requests are tasks of the `coding` pack's probe that the model's first try fails. The sources are the functions of
its train split, so they are of the same family, and hold none of the answers.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from app.cli.console import open_studio, wait
from engine.assistant import memory
from engine.assistant.chat import desk_for
from engine.assistant.checks import Checks
from engine.assistant.improve import Loop, Wish
from engine.envs.answers import fenced
from engine.order import mixed
from engine.packs.library import load_pack


def library(tasks):
    for task in tasks:
        head, _, body = fenced(task.answer).partition("\n")
        yield f'{head}\n    """Returns {task.question.partition("returns ")[2]}"""\n{body}'


async def measure(studio, model, wanted, folder):
    pack, desk, passes = load_pack("coding"), await desk_for(studio, model), Counter()
    (folder / "library.py").write_text("\n\n".join(library(pack.splits["train"])), encoding="utf-8")
    for task in mixed(pack.splits["probe"], lambda _: "", [0]):
        checks = Checks("solution.py", tests=task.data["tests"])
        loop = Loop(studio, desk, Wish(task.question, folder=folder), checks, lambda _: None)
        first, *retries = await loop.attempt("unaided", desk)
        if first.passed:
            passes["passed at once"] += 1
            continue
        memory.remember(studio.shelves.notes, task.question, [first, *(one for one in retries if not one.passed)])
        units = await loop.gather()
        own = {"failed at first": True, "plain retries": any(one.passed for one in retries)}
        own |= {"notes and retrieval": await loop.aided(units, "retrieval")}
        own |= {"adapter accepted": await loop.aided(units, "adapter")}
        own["adapter passed"] = any(a.passed and a.kind == "adapter" and not a.control for a in loop.record.attempts)
        passes.update({name: int(passed) for name, passed in own.items()})
        print(task.data["entry_point"], own, f"{len(units)} units, {loop.record.share_kept:.0%} kept", flush=True)
        if passes["failed at first"] == wanted:
            break
    return dict(passes)


with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as sources:
    os.environ.setdefault("HONE_HOME", home)
    count, name = [*sys.argv[1:], *["20", ""][len(sys.argv) - 1 :]]
    with open_studio() as opened:
        print(wait(opened, measure(opened, name, int(count), Path(sources))))

"""Kills runs at random moments in every stage, and resumes them: `python -m tests.faults.kills [KILLS]`."""

import multiprocessing
import os
import random
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from itertools import pairwise
from pathlib import Path

PHASES = ("start", "base-eval", "sft", "sft-eval", "rl", "rl-eval", "gate")


def sitting(home, options, phase=None, delay=0.0):
    """One process: starts the run or resumes it, and dies so long after that phase begins."""
    os.environ["HONE_HOME"] = str(home)
    from app.cli.console import open_studio
    from engine.config import make_config
    from engine.events import Progress
    from engine.training import fit

    fit.CHECKPOINT_SECONDS = 0.1  # so that kills fall on checkpoints being written, too
    timer, began = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)), {"start": time.monotonic()}

    def hear(_, event):
        if isinstance(event, Progress):
            began.setdefault(event.phase, time.monotonic())
            (home / "phase").write_text(event.phase, encoding="utf-8")
            if phase and PHASES.index(event.phase) >= PHASES.index(phase) and not timer.ident:
                timer.start()

    async def work(studio):
        if not (runs := studio.store.reports()):
            await studio.wait(await studio.start((await studio.preflight(make_config(options))).require()))
        elif runs[0].status != "finished":
            await studio.wait(await studio.resume(runs[0].id))

    (home / "phase").write_text("start", encoding="utf-8")
    if phase == "start":
        timer.start()
    with open_studio() as studio:
        studio.listeners.append(hear)
        studio.runtime.submit(work(studio)).result()
    timer.cancel()
    times = [*began.values(), time.monotonic()]
    (home / "lengths").write_text(" ".join(str(b - a) for a, b in pairwise(times)), encoding="utf-8")


def stored(home):
    """Every measurement and episode, but for ids and timings."""
    with closing(sqlite3.connect(home / "hone.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchall():
            return Counter()
        assert not database.execute("PRAGMA foreign_key_check").fetchall()
        database.execute("INSERT INTO episode_search(episode_search) VALUES ('integrity-check')")
        queries = (
            "SELECT stage, step, name, value FROM metrics WHERE name NOT IN ('memory_gb', 'tokens_per_second')",
            "SELECT stage, split, step, json FROM episodes LEFT JOIN episode_bodies USING (id)",
            "SELECT status, scoreboard, gate FROM runs WHERE status != 'running'",
        )
        return Counter(row for query in queries for row in database.execute(query))


def adapters(home):
    from safetensors.numpy import load_file

    paths = home.glob("runs/*/adapters/*/adapters.safetensors")
    return {(path.parent.name, name): array.tobytes() for path in paths for name, array in load_file(path).items()}


def torture(folder, options, kills, seed=0):
    """Gives how many kills fell in each phase. A sitting is forked from a process that has done the importing."""
    context, rng = (
        multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn"),
        random.Random(seed),
    )
    context.set_forkserver_preload(
        ["engine.training.pipeline", "engine.studio", "alembic.command", "transformers.models.auto.tokenization_auto"]
    )

    def sit(home, *fate):
        home.mkdir(exist_ok=True)
        (process := context.Process(target=sitting, args=(home, options, *fate))).start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return bool(process.exitcode)

    sit(whole := folder / "whole")
    lengths = dict(zip(PHASES, map(float, (whole / "lengths").read_text(encoding="utf-8").split()), strict=True))
    wanted, fell = stored(whole), Counter()
    while fell.total() < kills:
        home, before = Path(tempfile.mkdtemp(dir=folder)), Counter()
        for phase in PHASES[: kills - fell.total()]:
            if sit(home, phase, rng.random() * lengths[phase]):
                fell[(home / "phase").read_text(encoding="utf-8") or phase] += 1
                now = stored(home)
                assert before <= now <= wanted, "a finished step was lost, doubled or changed"
                before = now
        sit(home)
        assert stored(home) == wanted
        assert adapters(home) == adapters(whole) != {}
    return fell


if __name__ == "__main__":
    from engine.selfcheck import samples
    from tests import tiny

    with tempfile.TemporaryDirectory() as scratch:
        made = {
            "pack": samples.make_pack(Path(scratch, "pack")),
            "model": tiny.make_model(Path(scratch, "model"), "llama"),
        }
        options = samples.OPTIONS | {name: str(path) for name, path in made.items()} | {"sft.checks": 2, "rl.checks": 2}
        print(dict(torture(Path(scratch), options, int(sys.argv[1]) if sys.argv[1:] else 100)))

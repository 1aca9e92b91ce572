"""Hone's side of the `sft` and `probe` cases in peers.py. It adds the ids that it used to the job, for the peer."""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from app.cli.console import open_studio
from engine.candidate import resolve
from engine.chat.transcript import sequences
from engine.config import make_config
from engine.envs.registry import make_environment
from engine.events import Measured
from engine.order import mixed

DEMOS, TASKS = 16, 96


async def measure(studio, case, job):
    options = {"pack": "pubmedqa-small", "model": job["folder"], "sft.epochs": 2, "episode.max_new_tokens": 96}
    ready = (await studio.preflight(make_config(options))).require()
    model, env = await studio.load(ready.files, "auto"), make_environment(ready.pack, ready.config.episode)
    from engine.training.run import Run
    from engine.training.sft import demonstrations, train_sft

    ended = []

    def emit(event):
        if isinstance(event, Measured) and "loss" in event.values:
            ended.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as scratch:
        demos = [task for task in ready.pack.splits["train"] if task.demo][:DEMOS]
        run = Run(ready.config, env, demos, demos[:1], model, ready.plan, Path(scratch), emit, lambda *_: None)
        if case == "sft":
            shown = await demonstrations(run)
            job["sequences"] = [ids for demo in shown for ids, _, _ in sequences(demo.turns)]
            await train_sft(run, await model.call(model.network.new_adapter, ready.config.lora, 0), shown)
            return (ended[-1] - ended[len(ended) // 2 - 1]) / (len(ended) // 2)

    _, adapter = await replace(resolve(studio.store, job["folder"]), adapter=Path(job["adapter"])).load(studio)
    tasks = mixed(ready.pack.splits["probe"], lambda task: task.answer, [0])[:TASKS]
    await run.evaluate(adapter, tasks[:1])  # compiles
    started = time.perf_counter()
    episodes = await run.evaluate(adapter, tasks)
    job["episodes"] = [[[turn.added, turn.sampled] for turn in episode.turns] for episode in episodes]
    return time.perf_counter() - started


if __name__ == "__main__":
    case, path = sys.argv[1], Path(sys.argv[2])
    job = json.loads(path.read_bytes())
    with open_studio() as studio:
        seconds = studio.runtime.submit(measure(studio, case, job)).result()
    path.write_text(json.dumps(job), encoding="utf-8")
    print(json.dumps({"seconds": seconds}))

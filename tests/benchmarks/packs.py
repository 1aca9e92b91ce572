"""Importing, searching and the sandbox, at size: `python -m tests.benchmarks.packs [import|search|humaneval]...`."""

import asyncio
import csv
import json
import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from statistics import median

from engine.config import EpisodeConfig
from engine.envs.registry import make_environment
from engine.packs.library import load_pack
from engine.packs.pack import Document
from engine.packs.search import Index
from tests.benchmarks.programs import HONE, figures, show

rng, WORDS = random.Random(0), [f"w{n}x" for n in range(50_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(count):
    return " ".join(rng.choices(WORDS, cum_weights=ZIPF, k=count))


def importing(folder):
    for count, kind in ((10_000, "csv"), (100_000, "csv"), (100_000, "jsonl")):
        rows, path = [(prose(25), prose(30)) for _ in range(count)], folder / f"rows{count}.{kind}"
        with path.open("w", encoding="utf-8", newline="") as file:
            if kind == "csv":
                csv.writer(file).writerows([("question", "answer"), *rows])
            else:
                talks = ([{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in rows)
                file.writelines(json.dumps({"messages": talk}) + "\n" for talk in talks)
        del rows
        started = time.perf_counter()
        made = figures([HONE, "pack", "import", path, "--replace", "--json"])
        show(
            f"import {path.name}",
            {"seconds": time.perf_counter() - started, "GB": made["resident_gb"], "rows": made["rows"]},
        )


def search(_):
    corpus, started = [Document(str(n), prose(70)) for n in range(100_000)], time.perf_counter()
    index, times = Index(corpus), []
    built = time.perf_counter() - started
    for query in [prose(10) for _ in range(200)]:
        started = time.perf_counter()
        index.search(query, 1)
        times.append(1000 * (time.perf_counter() - started))
    show("search 100,000 passages", {"median ms": median(times), "worst ms": max(times), "seconds to index": built})


def humaneval(_):
    pack = load_pack("humaneval")
    env, tasks = make_environment(pack, EpisodeConfig()), pack.splits["probe"]
    bodies = {
        "empty": "pass",
        "exits": "import os; os._exit(0)",
        "marker": "print('{\"passed\": true}\\nAll tests passed')",
    }

    async def passes(body):
        sources = (replace(task, answer=f"{task.data['setup']}\n    {body}") if body else task for task in tasks)
        episodes = await asyncio.gather(
            *(env.run(task, env.expert(own)) for task, own in zip(tasks, sources, strict=True))
        )
        assert not any(episode.failure for episode in episodes)
        return sum(episode.success for episode in episodes)

    for name, body in {"reference": "", **bodies}.items():
        started = time.perf_counter()
        show(
            f"HumanEval, {name}",
            {"passed": asyncio.run(passes(body)), "of": len(tasks), "seconds": time.perf_counter() - started},
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HONE_HOME"] = scratch
        cases = {"import": importing, "search": search, "humaneval": humaneval}
        for case in sys.argv[1:] or cases:
            cases[case](Path(scratch))

"""Whether memory stays level over 500 steps of each stage: `python -m tests.benchmarks.memory`.

A tiny model takes the same code through as many different shapes, in minutes rather than hours.
"""

import os
import tempfile
from pathlib import Path
from statistics import median

from app.cli.console import open_studio
from engine.config import make_config
from tests import tiny
from tests.benchmarks.programs import show

STEPS = 500


async def train(studio, model):
    options = {"sft.epochs": 999, "sft.max_steps": STEPS, "sft.learning_rate": 3e-3, "rl.steps": STEPS}
    config = make_config(
        options
        | {
            "model": str(model),
            "rl.tasks_per_step": 2,
            "episode.max_new_tokens": 20,
            "episode.max_searches": 1,
            "rl.forks": 0,
        }
    )
    return await studio.wait(await studio.start((await studio.preflight(config)).require()))


with tempfile.TemporaryDirectory() as home:
    os.environ["HONE_HOME"] = home
    with open_studio() as studio:
        report = studio.runtime.submit(train(studio, tiny.make_model(Path(home, "model"), "llama"))).result()
        for stage in ("sft", "rl"):
            _, used = studio.store.curves(report.id)[stage, "memory_gb"]
            show(stage, {f"GB to step {end}": median(used[end - 100 : end]) for end in range(100, len(used) + 1, 100)})

"""Hone beside its peers, on an idle machine: `python -m tests.benchmarks.peers [CASE]... [--model M] [--steps N]`."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from transformers import AutoTokenizer

from engine.bench import WORKLOADS, made_up_prompts
from engine.hub.files import find_model
from engine.planning.machine import CPU_MODEL
from tests.benchmarks.programs import HONE, figures, peer, show

USUAL = WORKLOADS["single-turn"]
SHAPES = {  # the workload, and the blocks that train
    "all-blocks": (USUAL, 0),
    "last-8": (USUAL, 8),
    "group-4": (replace(USUAL, group=4), 0),
    "group-16": (replace(USUAL, tasks=1, group=16), 0),
    "long-prompt": (replace(USUAL, tasks=1, question=1970), 0),
    "long-answers": (replace(USUAL, tasks=1, question=30, new_tokens=192), 0),
}
CASES = [*SHAPES, "agent", "sft", "probe"]


def commands(case, folder, options, scratch):
    """Hone's, and its rival's."""
    job, prompts = scratch / "job.json", scratch / "prompts.json"
    bench = [HONE, "bench", "--model", folder, "--steps", options.steps, "--json"]
    if case == "agent":  # TRL needs a chat template with tools, and no MLX trainer has multi-turn rollouts
        agent = [*bench, "--workload", "agent", "--warm-up", 0]
        return agent, [*agent, "--plain"]
    if case in ("sft", "probe"):
        job.write_text(json.dumps({"folder": folder, "adapter": options.adapter, "new_tokens": 96}), encoding="utf-8")
        return [sys.executable, "-m", "tests.benchmarks.stages", case, job], [*peer(f"mlx_lm_{case}.py"), job]
    shape, layers = SHAPES[case]
    texts = made_up_prompts(AutoTokenizer.from_pretrained(folder), shape, shape.tasks * (options.steps + 1))
    prompts.write_text(json.dumps(texts), encoding="utf-8")
    about = {"folder": folder, "layers": layers, "steps": options.steps, "prompts": texts, **vars(shape)}
    job.write_text(json.dumps(about), encoding="utf-8")
    sizes = {"rl.tasks_per_step": shape.tasks, "rl.group_size": shape.group, "episode.max_new_tokens": shape.new_tokens}
    sets = [f"--set={name}={value}" for name, value in sizes.items()]
    return [*bench, "--warm-up", options.warm_up, "--layers", layers, "--prompts", prompts, *sets], [
        *peer("unsloth_step.py"),
        job,
    ]


def seconds(measured):
    return measured.get("seconds") or measured["seconds_per_step"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--model", default=CPU_MODEL)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--warm-up", type=int, default=1, help="Hone's steps to leave out; the rival always gets one")
    parser.add_argument("--adapter", help="for `probe`: the folder of an adapter trained on pubmedqa-small")
    options = parser.parse_args()
    if "probe" in options.cases and not options.adapter:
        parser.error("`probe` needs --adapter")
    subprocess.run([HONE, "models", "pull", options.model], check=True)
    for case in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = commands(case, str(find_model(options.model).folder), options, Path(scratch))
            own = {"Hone": figures(ours), "without CPU kernels": figures(ours, HONE_CPU_KERNELS="0")}
            rival = figures(theirs)
        show(f"{case}, rival", rival)
        for name, measured in own.items():
            show(f"{case}, {name}, {seconds(rival) / seconds(measured):.2f}x", measured)

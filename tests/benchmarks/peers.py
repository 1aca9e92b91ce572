"""Hone beside unsloth-zoo on `single-turn`: `python -m tests.benchmarks.peers [LAYERS]...`, on an idle machine."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from transformers import AutoTokenizer

from engine.bench import WORKLOADS, made_up_prompts
from engine.hub.files import find_model
from engine.planning.machine import CPU_MODEL

STEPS = 3
PEER = Path("build/unsloth-zoo")
MLX = "mlx[cpu]==0.32.5" if sys.platform == "linux" else "mlx==0.32.5"


def figures(command, text="", **variables):
    done = subprocess.run(
        command, input=text, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | variables
    )
    return json.loads(done.stdout[done.stdout.rindex("{") :])


def install_peer():
    if not PEER.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        for packages in (
            [MLX, "mlx-lm==0.32.2", "mlx-vlm", "datasets", "psutil"],
            ["--no-deps", "unsloth-zoo==2026.12.13"],
        ):
            subprocess.run([PEER / "bin/pip", "install", "-q", *packages], check=True)


if __name__ == "__main__":
    install_peer()
    hone = [Path(sys.executable).with_name("hone")]
    subprocess.run([*hone, "models", "pull", CPU_MODEL], check=True)
    folder = str(find_model(CPU_MODEL).folder)
    prompts = json.dumps(
        made_up_prompts(AutoTokenizer.from_pretrained(folder), WORKLOADS["single-turn"], 2 * STEPS + 4)
    )
    with tempfile.NamedTemporaryFile("w") as file:
        print(prompts, file=file, flush=True)
        for layers in sys.argv[1:] or ("0", "8"):
            ours = [
                *hone,
                "bench",
                "--model",
                folder,
                "--layers",
                layers,
                "--steps",
                str(STEPS),
                "--prompts",
                file.name,
                "--json",
            ]
            peer = figures(
                [PEER / "bin/python", Path(__file__).with_name("unsloth_step.py"), folder, layers, str(STEPS)], prompts
            )
            print(f"layers {layers}, unsloth-zoo: {peer}", flush=True)
            for name, kernels in (("Hone", "1"), ("Hone without its CPU kernels", "0")):
                own = figures(ours, HONE_CPU_KERNELS=kernels)
                print(
                    f"layers {layers}, {name}: {peer['seconds_per_step'] / own['seconds_per_step']:.2f}x, {own}",
                    flush=True,
                )

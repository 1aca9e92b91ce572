"""Running a program for its figures, and the environment that the peers run in."""

import json
import os
import subprocess
import sys
from pathlib import Path

HONE = Path(sys.executable).with_name("hone")
MLX = "mlx[cpu]==0.32.5" if sys.platform == "linux" else "mlx==0.32.5"
ENVIRONMENTS = {
    "peers": [[MLX, "mlx-lm==0.32.2", "mlx-vlm", "datasets", "psutil"], ["--no-deps", "unsloth-zoo==2026.12.13"]],
    "torch": [["torch==2.13.0", "peft==0.22.0", "transformers==5.27.1"]],
}


def figures(command, **variables):
    """The JSON object that it prints last, and its peak resident memory."""
    command = list(map(str, command))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{printed}")
    resident = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    measured = json.loads(printed[printed.rfind("\n{") + 1 :])
    # The system counts only the largest of several processes, so ranks report their sum themselves.
    return measured | {"resident_gb": measured["peak_gb"] if measured.get("ranks", 1) > 1 else resident}


def peer(script, kind="peers"):
    """The command that runs one of peer/*.py, in an environment that is installed from PyPI on first use."""
    python = Path("build", kind, "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        for packages in ENVIRONMENTS[kind]:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    return [python, Path(__file__).with_name("peer") / script]


def show(name, measured):
    print(f"{name}: " + ", ".join(f"{key} {value:.4g}" for key, value in measured.items()), flush=True)

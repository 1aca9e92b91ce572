"""This machine, as far as training cares."""

import os
import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Literal

import psutil
from pydantic import BaseModel

GPU_MODEL = "mlx-community/Qwen3-0.6B-4bit"
CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Machine(BaseModel):
    system: str
    chip: str
    cores: int
    memory_gb: float  # the device's own on CUDA; otherwise the machine's, counted as it was sold
    device: Literal["Metal", "CUDA", "CPU"]
    gflops: float  # measured

    @property
    def default_model(self) -> str:
        return CPU_MODEL if self.device == "CPU" else GPU_MODEL


@cache
def detect() -> Machine:
    """Runs on the model thread."""
    from engine.model import device

    about = device.info()
    return Machine(
        system=platform.platform(terse=True),
        chip=str(about.get("device_name") or _processor()),
        cores=psutil.cpu_count() or 1,
        memory_gb=int(about.get("total_memory") or psutil.virtual_memory().total) / 2**30,
        device=device.kind(),
        gflops=device.gflops(),
    )


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _processor() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], encoding="utf-8").strip()
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return named[1] if named else platform.machine()

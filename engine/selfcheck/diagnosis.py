"""Runs the self-check in a process and a folder of its own, so that even a crash is only a finding."""

import asyncio
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic_core import to_json

from engine.files import atomic
from engine.mac import app_contents
from engine.paths import data_dir
from engine.planning.machine import Machine
from engine.planning.preflight import Check, Preflight

NAMES = (
    *("Batched decoding", "Fast gradient", "GPU against CPU", "Varied samples", "4-bit training", "Save and reload"),
    *("Non-ASCII paths", "Resume", "Store", "Code tests", "API", "Window and readers"),
)
TOTAL, PATIENCE_SECONDS = len(NAMES), 300
PACKAGES = ("hone-studio", "mlx", "mlx-lm", "transformers", "numpy", "PySide6-Essentials", "SQLAlchemy")


async def diagnose(machine: Machine, result: Preflight, tell: Callable[[Check], object]) -> Path:
    """Adds its checks to `result`, and gives the diagnostics file."""
    checks: list[Check] = []
    with tempfile.TemporaryDirectory(prefix="hone-") as scratch, tempfile.TemporaryFile() as errors:
        own = {"HONE_HOME": f"{scratch}/données 日本", "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
        own["MLX_ENABLE_TF32"] = "0"  # newer chips would round float32 products past the limits
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-B", "-P", "-S", "-m", "engine.selfcheck.trials"),
            stdout=asyncio.subprocess.PIPE,
            stderr=errors,
            env=os.environ | own,
        )
        try:
            with suppress(TimeoutError):
                while child.stdout and (line := await asyncio.wait_for(child.stdout.readline(), PATIENCE_SECONDS)):
                    checks.append(Check.model_validate_json(line))
                    tell(checks[-1])
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        errors.seek(0)
        printed = errors.read()[-4000:].decode(errors="replace")
    for number, name in enumerate(NAMES[len(checks) :]):
        crashed = f"The check crashed or hung. {printed.strip().rpartition(chr(10))[2]}".strip()
        checks.append(
            Check(name=name, status="skip" if number else "fail", detail="Not reached." if number else crashed)
        )
    result.checks += checks
    report = {
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
        "bundled": bool(app_contents()),
        "machine": machine,
        "checks": [
            check.model_dump() | {"detail": _no_paths(check.detail)}
            for check in result.checks
            if check.name != "Data folder"
        ],
        "printed": _no_paths(printed),
    }
    with atomic(data_dir() / "diagnostics.json") as file:
        file.write(to_json(report, indent=2))
    return data_dir() / "diagnostics.json"


def _no_paths(text: str) -> str:
    """A folder's name can say who the user is, or what they work on."""
    for folder in (data_dir(), *map(Path, sys.path), Path.home()):
        text = re.sub(rf"{re.escape(str(folder))}\b", "…", text) if len(folder.parts) > 1 else text
    return text

"""Where Hone's files are."""

import os
from functools import cache
from pathlib import Path

from engine.settings import home, load_settings


def data_dir() -> Path:
    return home() if os.environ.get("HONE_HOME") else _chosen_data_dir(home())


@cache  # a new choice waits for the next launch, so that a run is never split between two folders
def _chosen_data_dir(default: Path) -> Path:
    return Path(load_settings().data_folder or default)


def run_dir(run_id: str) -> Path:
    return data_dir() / "runs" / run_id


def adapter_dir(run_folder: Path, stage: str) -> Path:
    return run_folder / "adapters" / stage


def saved_adapter(run_id: str, stage: str) -> Path | None:
    """`base` has one when the run went on from an adapter."""
    folder = adapter_dir(run_dir(run_id), stage)
    return folder if (folder / "adapters.safetensors").exists() else None


def bundled(name: str) -> Path:
    """`datasets` or `resources`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "_bundled" / name
    return installed if installed.is_dir() else package.parent / name

"""Where Hone's files are."""

import os
from pathlib import Path

import platformdirs


def data_dir() -> Path:
    return (
        Path(os.environ.get("HONE_HOME") or platformdirs.user_data_dir("Hone", appauthor=False)).expanduser().resolve()
    )


def run_dir(run_id: str) -> Path:
    return data_dir() / "runs" / run_id


def adapter_dir(run_folder: Path, stage: str) -> Path:
    return run_folder / "adapters" / stage


def bundled(name: str) -> Path:
    """`datasets` or `resources`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "_bundled" / name
    return installed if installed.is_dir() else package.parent / name

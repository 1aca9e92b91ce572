"""The files of a user's folder that may go into the sandbox, and come back from it."""

import os
from collections.abc import Iterator
from pathlib import Path

from engine.errors import InputError

MAX_FILES, MAX_MB = 20_000, 200
# A changed .git could run a hook on the user's machine.
LEFT_OUT = {".git", ".hg", ".ds_store", "node_modules", "__pycache__", ".pytest_cache", ".venv", "venv"}


def entries(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each relative path, and whether it is an ordinary file. A link is never followed."""
    size = count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name.lower() not in LEFT_OUT)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in sorted(names + links) if name.lower() not in LEFT_OUT):
            size, count = size + path.lstat().st_size, count + 1
            if count > MAX_FILES or size > MAX_MB * 2**20:
                raise InputError(f"The folder is over the limit of {MAX_FILES:,} files or {MAX_MB} MB.")
            yield path.relative_to(folder), not path.is_symlink() and path.is_file()


def files_of(folder: Path) -> list[Path]:
    return [name for name, ordinary in entries(folder) if ordinary]

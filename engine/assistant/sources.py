"""Texts to learn from, and reading the user's own."""

import os
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.making.tables import read_text

MAX_FILES, MAX_FILE_MB, MAX_FOLDER_MB = 2000, 1, 20
KINDS = {
    ".py": "python",
    ".md": "markdown",
    ".txt": "text",
    ".rst": "text",
    ".html": "html",
    ".js": "js",
    ".css": "css",
}


@dataclass(frozen=True)
class Source:
    origin: str  # a URL, or a path within the user's folder
    text: str
    kind: str  # python, markdown, text, html, js or css
    licence: str  # an SPDX id, "own" or empty


def read_folder(folder: Path) -> tuple[list[Source], list[str]]:
    """The sources, and what was skipped and why."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    sources: list[Source] = []
    skipped: list[str] = []
    room = MAX_FOLDER_MB * 2**20
    for parent, folders, files in os.walk(folder, onerror=lambda e: skipped.append(f"{e.filename}: {e.strerror}.")):
        inner, folders[:] = set(folders), []
        for path in (Path(parent, name) for name in sorted([*inner, *files])):
            origin, problem = path.relative_to(folder).as_posix(), ""
            try:
                if path.is_symlink() or path.name.startswith("."):
                    problem = "It is a link" if path.is_symlink() else "It is hidden"
                elif path.name in ("node_modules", "site-packages", "__pycache__") or (
                    path.name in inner and any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
                ):
                    problem = "It holds installed or generated code"
                elif path.name in inner:
                    folders.append(path.name)
                elif path.suffix.lower() not in KINDS or not path.is_file():
                    problem = "It is not Python, Markdown, text, HTML, JavaScript or CSS"
                elif (size := path.stat().st_size) > MAX_FILE_MB * 2**20:
                    problem = f"It is larger than the limit of {MAX_FILE_MB} MB"
                elif len(sources) == MAX_FILES or (room := room - size) < 0:
                    limit = f"{MAX_FILES:,} files or {MAX_FOLDER_MB} MB"
                    return sources, [*skipped, f"{origin} and the rest: They are over the limit of {limit}."]
                elif "\0" in (text := read_text(path) if size else "") or not text.strip():
                    problem = "It holds no text"
                else:
                    sources.append(Source(origin, text, KINDS[path.suffix.lower()], "own"))
            except OSError as error:
                problem = f"It cannot be read ({error.strerror})"
            if problem:
                skipped.append(f"{origin}: {problem}.")
    return sources, skipped

"""Packs built on first use: by a generator, or from public data, of which the project holds addresses and digests."""

import hashlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from engine.errors import InputError
from engine.packs.folder import write_pack
from engine.packs.pack import PackInfo

TIMEOUT = 20


class Source(BaseModel):
    file: str  # within HONE_SOURCES
    url: str
    sha256: str

    def local(self) -> Path | None:
        folder = os.environ.get("HONE_SOURCES")
        return Path(folder, self.file) if folder and Path(folder, self.file).is_file() else None

    def read(self) -> bytes:
        import httpx

        path = self.local()
        try:
            data = (
                path.read_bytes()
                if path
                else httpx.get(self.url, timeout=TIMEOUT, follow_redirects=True).raise_for_status().content
            )
        except httpx.HTTPError as error:
            cause = str(error).partition("\n")[0] or "no answer"
            raise InputError(
                f"Cannot download {self.url} ({cause}). Check the network, or set HONE_SOURCES to a "
                f"folder that holds {self.file}. The handbook pack needs no download."
            ) from None
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise InputError(f"{path or self.url} is not the expected file: its SHA-256 differs.")
        return data


class Recipe(BaseModel):
    builder: str
    info: PackInfo
    sources: list[Source] = []

    def build(self, folder: Path) -> None:
        from engine.packs.builders import coding, public, pubmedqa, shell, thinking

        builders: dict[str, Callable[..., Any]] = {
            "pubmedqa-small": pubmedqa.build_small,
            "pubmedqa": pubmedqa.build_official,
            "gsm8k": public.build_gsm8k,
            "humaneval": public.build_humaneval,
            "reasoning": thinking.build_reasoning,
            "calculator": thinking.build_calculator,
            "coding": coding.build_coding,
            "multi-file": coding.build_multi_file,
            "shell": partial(shell.build_shell, folder),
        }
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):  # the window and a command may both get here
            if not (folder / "dataset.json").exists():
                write_pack(folder, self.info, *builders[self.builder](self.info, [s.read() for s in self.sources]))

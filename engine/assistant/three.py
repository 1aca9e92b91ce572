"""Three.js, fetched on first use and pinned by its digest."""

import hashlib
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from engine.errors import InputError
from engine.files import atomic
from engine.packs.recipe import Source
from engine.paths import data_dir

RELEASE = 170  # the last whose module is a single file
BUILD = "build/three.module.min.js"
SOURCE = Source(
    file=f"three-r{RELEASE}.module.min.js",
    url=f"https://raw.githubusercontent.com/mrdoob/three.js/r{RELEASE}/{BUILD}",
    sha256="08fd7545d13d2c7fb65ab691530a802dafefd638596501854f267d0fb13c39e7",
)
NPM_SECONDS = 60


def _path() -> Path:
    return data_dir() / "libraries" / SOURCE.file


def _pinned(data: bytes) -> bytes:
    return data if hashlib.sha256(data).hexdigest() == SOURCE.sha256 else b""


def _cached() -> bytes:
    return _pinned(_path().read_bytes()) if _path().is_file() else b""


def library_is_cached() -> bool:
    """Whether a scene can be built with no download."""
    return bool(_cached() or SOURCE.local())


def _from_npm() -> bytes:
    """For a network that reaches a package mirror and little else."""
    if npm := shutil.which("npm"):
        failures = (OSError, KeyError, subprocess.SubprocessError, tarfile.TarError)
        with tempfile.TemporaryDirectory(prefix="hone-") as folder, suppress(*failures):
            command = [npm, "pack", "--ignore-scripts", f"three@0.{RELEASE}.0"]
            subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=NPM_SECONDS)
            with tarfile.open(Path(folder, f"three-0.{RELEASE}.0.tgz")) as archive:
                if file := archive.extractfile(f"package/{BUILD}"):
                    return _pinned(file.read())
    return b""


def _fetch() -> bytes:
    try:
        return SOURCE.read()
    except InputError:
        if SOURCE.local():  # the user's copy is the wrong file, and they have not agreed to a download
            raise
    if data := _from_npm():
        return data
    raise InputError(
        f"Scenes need Three.js, and the expected file could not be downloaded from {SOURCE.url}. "
        f"Check the network, or set HONE_SOURCES to a folder that holds it as {SOURCE.file}."
    )


def library() -> bytes:
    """Blocks."""
    if not (data := _cached()):
        data = _fetch()
        _path().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(_path().with_suffix(".lock")), atomic(_path()) as file:  # the window and a command may race
            file.write(data)
    return data

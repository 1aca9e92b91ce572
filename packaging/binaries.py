"""Mach-O files: finding them, thinning them to Apple silicon, and following what they load."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from macholib import mach_o
from macholib.MachO import MachO

ARM64 = 0x0100000C
MAGIC = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # 64-bit, and universal
SYSTEM = ("/usr/lib/", "/System/Library/")


def find(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) in MAGIC:
                    yield path


def arm64(path: Path) -> Any:
    headers = MachO(str(path), allow_unknown_load_commands=True).headers
    return next((header for header in headers if header.header.cputype == ARM64), None)


def thin(path: Path) -> None:
    """Each slice of a universal file is a whole file, signature included."""
    if (header := arm64(path)) and header.offset:
        path.write_bytes(path.read_bytes()[header.offset : header.offset + header.size])


def _texts(header: Any, *kinds: int) -> list[str]:
    return [data.partition(b"\0")[0].decode() for load, _, data in header.commands if load.cmd in kinds]


def least_macos(path: Path) -> tuple[int, int]:
    versions = [command.minos for load, command, _ in arm64(path).commands if load.cmd == mach_o.LC_BUILD_VERSION]
    return max(((version >> 16, version >> 8 & 255) for version in versions), default=(11, 0))


def unresolved(path: Path, bundle: Path) -> list[str]:
    """The libraries that dyld would find neither in the system nor in the bundle."""
    header, program = arm64(path), bundle / "Contents" / "MacOS"

    def expanded(name: str) -> Path:
        return Path(
            os.path.normpath(name.replace("@loader_path", str(path.parent)).replace("@executable_path", str(program)))
        )

    def found(name: str) -> bool:
        # A library inherits search paths from whatever loads it, and those lead to its own folder.
        folders = [*_texts(header, mach_o.LC_RPATH), "@loader_path"] if "@rpath" in name else [""]
        places = (expanded(name.replace("@rpath", folder)) for folder in folders)
        return name.startswith(SYSTEM) or any(place.is_relative_to(bundle) and place.is_file() for place in places)

    return [name for name in _texts(header, mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB) if not found(name)]

"""py2app's part: the launcher, Python and its whole standard library. Run by build.py, in an empty folder."""

import pkgutil
import plistlib
import sys
from importlib.util import find_spec
from pathlib import Path

from setuptools import setup

LEFT_OUT = {"antigravity", "distutils", "ensurepip", "idlelib", "lib2to3", "test", "this", "tkinter", "turtle", "turtledemo", "_tkinter", "venv"}  # fmt: skip # noqa: E501


def standard_library() -> list[str]:
    """All of it, since nothing traces what the staged libraries will import."""
    names = []
    for name in sorted(sys.stdlib_module_names - LEFT_OUT - set(sys.builtin_module_names)):
        if not name.startswith("_frozen") and (spec := find_spec(name)):
            inner = pkgutil.walk_packages(spec.submodule_search_locations or [], f"{name}.")
            names += [
                name,
                *(module.name for module in inner if not {"test", "__main__"} & set(module.name.split("."))),
            ]
    return names


if __name__ == "__main__":
    options = {
        "plist": plistlib.loads(Path("Info.plist").read_bytes()),
        "iconfile": "Hone.icns",
        "arch": "arm64",
        "no_chdir": True,  # or a command's relative paths would lead into the app
        "includes": standard_library(),
        "excludes": [*LEFT_OUT, "setuptools", "pkg_resources", "packaging", "pip"],
    }
    sys.modules["_tkinter"] = None  # type: ignore[assignment]  # or py2app's recipe for it starts Tk
    setup(name="Hone", app=["Hone.py"], py_modules=[], options={"py2app": options})

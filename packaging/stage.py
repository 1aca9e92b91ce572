"""Hone and its libraries, laid out as the app holds them. It runs on any system, for any system.

    python packaging/stage.py FOLDER [--for mac|linux]

Wheels are copied whole and trimmed, rather than traced, since MLX, mlx-lm and transformers import by computed name.
"""

import argparse
import compileall
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import binaries

ROOT = Path(__file__).resolve().parents[1]
PLATFORMS = {"mac": "aarch64-apple-darwin", "linux": "x86_64-manylinux_2_36"}
WHEEL_MACOS = "14.0"  # MLX's wheel for macOS 26 has shaders that earlier systems cannot load

QT_MODULES = ("Core", "Gui", "Widgets", "Network", "Svg", "SvgWidgets", "OpenGL", "OpenGLWidgets")
QT_PLUGINS = ("cocoa", "offscreen", "xcb", "macstyle", "svg", "svgicon")
UNUSED = (
    *("bin", "mlx/lib/cmake", "mlx/share", "pyqtgraph/examples", "PyObjCTest", "lxml/includes", "numpy/_core/include"),
    *("**/tests", "**/*.pyi", "**/*.pyx", "**/*.dSYM", "**/direct_url.json", "**/uv_cache.json"),
)
NEVER_IMPORTED = re.compile(r"transformers/models/(?!auto/)|mlx_lm/models/")  # or seldom: left to compile on use


def install(site: Path, system: str) -> None:
    """uv reads each requirement's conditions for the target system, which pip cannot."""
    target = ["--python", sys.executable, "--python-platform", PLATFORMS[system], "--target", str(site)]
    options = ["--quiet", "--only-binary", ":all:", "--link-mode", "copy", "--system-certs"]
    wheels = site.with_name("wheel")
    uv = [sys.executable, "-m", "uv"]
    subprocess.run(
        [*uv, "build", "--quiet", "--system-certs", "--wheel", "--clear", "--out-dir", wheels, ROOT], check=True
    )
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": WHEEL_MACOS}
    subprocess.run([*uv, "pip", "install", *target, *options, *wheels.glob("*.whl")], check=True, env=variables)
    shutil.rmtree(wheels)


def remove(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def trim_qt(pyside: Path) -> None:
    """Keeps the modules and plug-ins that are named above, and any library that something kept names."""
    modules = [path for name in QT_MODULES for path in pyside.glob(f"Qt{name}.abi3.so")]
    plugins = [path for name in QT_PLUGINS for path in pyside.glob(f"Qt/plugins/*/libq{name}.*")]
    libraries = {path.name.encode(): path for path in (*pyside.glob("Qt/lib/*"), *pyside.glob("lib*.abi3.*"))}
    kept = [*modules, *plugins]
    for binary in kept:
        data = (binary / "Versions/A" / binary.stem if binary.is_dir() else binary).read_bytes()
        kept += [libraries.pop(name) for name in list(libraries) if name in data]
    needed = {*kept, *(folder for path in kept for folder in path.parents), pyside / "support", *pyside.glob("*.py")}
    for pattern in ("*", "Qt/*", "Qt/lib/*", "Qt/plugins/*", "Qt/plugins/*/*"):
        remove(path for path in pyside.glob(pattern) if path not in needed)
    for framework in pyside.glob("Qt/lib/*.framework"):
        _mend_framework(framework)


def _mend_framework(framework: Path) -> None:
    """A wheel cannot hold links, and codesign refuses a framework without them."""
    version = framework / "Versions" / "A"
    if not (version / "Resources").exists():
        (framework / "Resources").rename(version / "Resources")
    remove(path for path in (*framework.iterdir(), *version.parent.iterdir()) if path not in (version, version.parent))
    (version.parent / "Current").symlink_to("A")
    for name in (framework.stem, "Resources"):
        (framework / name).symlink_to(f"Versions/Current/{name}")


def trim(site: Path, system: str) -> None:
    remove(path for pattern in UNUSED for path in site.glob(pattern))
    trim_qt(site / "PySide6")
    if system == "mac":
        remove([site / "mlx" / "include"])  # on Linux, MLX compiles CPU kernels against it
        for path in binaries.find(site):
            binaries.thin(path)


def precompile(site: Path) -> None:
    """The signed app can never write bytecode, so without this every launch would compile."""
    mode = compileall.py_compile.PycInvalidationMode.UNCHECKED_HASH  # type: ignore[attr-defined]
    compileall.compile_dir(site, quiet=2, rx=NEVER_IMPORTED, stripdir=site, invalidation_mode=mode)


def stage(resources: Path, system: str) -> Path:
    site = resources / "site-packages"
    if site.exists():
        raise SystemExit(f"{site} is there already.")
    install(site, system)
    trim(site, system)
    precompile(site)
    shutil.copy(Path(__file__).with_name("Hone.py"), resources)
    return site


def size_mb(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir()) / 1e6


if __name__ == "__main__":
    import verify

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--for", dest="system", choices=PLATFORMS, default="mac")
    given = parser.parse_args()
    staged = stage(given.folder.resolve(), given.system)
    found = verify.problems(staged, staged, given.system)
    if given.system == "mac":
        declared = Counter("{}.{}".format(*binaries.least_macos(path)) for path in binaries.find(staged))
        print(f"Binaries, by the macOS version that they declare: {dict(sorted(declared.items()))}")
    print("\n".join([*found, f"{staged}: {size_mb(staged):.0f} MB, {len(found)} problems."]))
    sys.exit(bool(found))

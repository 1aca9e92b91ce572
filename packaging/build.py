"""Makes dist/Hone.app and dist/Hone.dmg, on a Mac with Apple silicon. `scripts/build-app` runs it.

HONE_IDENTITY names a Developer ID to sign with, and HONE_NOTARY_PROFILE a notarytool keychain profile.
"""

import os
import plistlib
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import zlib
from importlib.metadata import version
from pathlib import Path

import binaries
import stage
import verify

HERE = Path(__file__).resolve().parent
ICON_TYPES = {32: b"ic11", 64: b"ic12", 128: b"ic07", 256: b"ic08", 512: b"ic09", 1024: b"ic10"}
LEAST_MACOS = "14.4"  # Qt's
WINDOW_SECONDS = 30
# A notarised app needs the hardened runtime, under which ctypes and PyObjC need memory that they can execute.
ENTITLEMENTS = {"com.apple.security.cs.allow-unsigned-executable-memory": True}


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> None:
    if status := subprocess.run(command, cwd=cwd, env=env, check=False).returncode:
        raise SystemExit(f"The build stopped: `{' '.join(map(str, command))}` ended with status {status}.")


def check_python() -> None:
    framework = sysconfig.get_config_var("PYTHONFRAMEWORK") and not sysconfig.get_config_var("Py_GIL_DISABLED")
    if not (framework and hasattr(zlib, "__file__")):
        raise SystemExit("py2app needs a framework build of Python. Install python.org's, and delete .venv.")


def icon() -> bytes:
    """An .icns file is its type and length, then the same for each PNG."""
    from PySide6.QtCore import QBuffer
    from PySide6.QtGui import QImage, QPainter
    from PySide6.QtSvg import QSvgRenderer

    def block(kind: bytes, data: bytes) -> bytes:
        return kind + (len(data) + 8).to_bytes(4) + data

    drawing, blocks = QSvgRenderer(str(stage.ROOT / "resources" / "icons" / "hone.svg")), []
    for size, kind in ICON_TYPES.items():
        image, png = QImage(size, size, QImage.Format.Format_ARGB32_Premultiplied), QBuffer()
        image.fill(0)
        with QPainter(image) as painter:
            drawing.render(painter)
        image.save(png, "PNG")  # type: ignore[call-overload]
        blocks.append(block(kind, bytes(png.data().data())))
    return block(b"icns", b"".join(blocks))


def info_plist() -> dict[str, object]:
    pack, number = "app.hone.pack", version("hone-studio")
    sources = ["public.delimited-values-text", "org.openxmlformats.spreadsheetml.sheet", "public.json", "public.folder"]
    return {
        "CFBundleName": "Hone",
        "CFBundleIdentifier": "app.hone.Hone",
        "CFBundleShortVersionString": number,
        "CFBundleVersion": number,
        "LSApplicationCategoryType": "public.app-category.developer-tools",
        "LSEnvironment": {"PYTHONNOUSERSITE": "1"},
        "LSMinimumSystemVersion": LEAST_MACOS,
        "NSHighResolutionCapable": True,
        "NSHumanReadableCopyright": "Includes Qt, through PySide6, under the LGPL.",
        "UTExportedTypeDeclarations": [
            {
                "UTTypeIdentifier": pack,
                "UTTypeDescription": "Hone pack",
                "UTTypeConformsTo": ["com.apple.package", "public.composite-content"],
                "UTTypeTagSpecification": {"public.filename-extension": ["honepack"]},
            }
        ],
        "CFBundleDocumentTypes": [
            {"CFBundleTypeName": name, "CFBundleTypeRole": role, "LSHandlerRank": rank, "LSItemContentTypes": types}
            for name, role, rank, types in (
                ("Hone pack", "Editor", "Owner", [pack]),
                ("Examples or documents", "Viewer", "Alternate", sources),
            )
        ],
    }


def make_shell(app: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:  # setuptools would take a pyproject.toml's dependencies
        for name in ("Hone.py", "shell.py"):
            shutil.copy(HERE / name, folder)
        Path(folder, "Hone.icns").write_bytes(icon())
        Path(folder, "Info.plist").write_bytes(plistlib.dumps(info_plist()))
        run(sys.executable, "shell.py", "py2app", cwd=Path(folder))
        shutil.move(Path(folder, "dist", app.name), app)


def signing_order(app: Path) -> list[Path]:
    """From the inside out. Signing a bundle signs its own executable."""
    frameworks = sorted(app.rglob("*.framework"))
    own = {app / "Contents" / "MacOS" / app.stem}
    own |= {path.resolve() for framework in frameworks for path in framework.glob(f"Versions/*/{framework.stem}")}
    return [*(path for path in binaries.find(app) if path not in own), *frameworks, app]


def sign(app: Path, identity: str) -> None:
    """py2app's own signing swallows its failures, and comes before the staging."""
    with tempfile.TemporaryDirectory() as folder:
        (rights := Path(folder, "entitlements.plist")).write_bytes(plistlib.dumps(ENTITLEMENTS))
        hardened = ["--timestamp", "--options", "runtime", "--entitlements", str(rights)] if identity else []
        run("/usr/bin/xattr", "-cr", app)
        for path in signing_order(app):
            run("/usr/bin/codesign", "--force", "--sign", identity or "-", *hardened, path)
    check_signature(app)


def check_signature(app: Path) -> None:
    run("/usr/bin/codesign", "--verify", "--deep", "--strict", app)


def try_out(app: Path) -> None:
    """With no more of an environment than the Finder gives it."""
    variables = {"HOME": str(Path.home()), "PATH": "/usr/bin:/bin", "HONE_HOME": str(app.with_name("self-check"))}
    program = app / "Contents" / "MacOS" / "Hone"
    with subprocess.Popen([program], env=variables) as window:
        try:
            time.sleep(WINDOW_SECONDS)
            stayed = window.poll() is None
            window.terminate()  # which only a window that has opened answers with status 0
            if window.wait(WINDOW_SECONDS) or not stayed:
                raise SystemExit(f"The window did not open: {program} ended with status {window.returncode}.")
        finally:
            window.kill()
    run(program, "doctor", "--deep", env=variables)
    check_signature(app)  # running it must have written nothing inside


def make_dmg(app: Path, dmg: Path, identity: str, profile: str) -> None:
    import dmgbuild

    layout = {
        "icon_locations": {app.name: (140, 140), "Applications": (420, 140)},
        "window_rect": ((200, 200), (560, 340)),
    }
    settings = {"files": [str(app)], "symlinks": {"Applications": "/Applications"}, "format": "ULFO", **layout}
    dmgbuild.build_dmg(str(dmg), "Hone", settings=settings)
    if identity:
        run("/usr/bin/codesign", "--sign", identity, "--timestamp", dmg)
    if identity and profile:
        run("/usr/bin/xcrun", "notarytool", "submit", dmg, "--keychain-profile", profile, "--wait")
        run("/usr/bin/xcrun", "stapler", "staple", dmg)  # which fails unless Apple accepted it


def main() -> None:
    if sys.platform != "darwin":
        raise SystemExit("py2app runs only on a Mac. `python packaging/stage.py FOLDER` checks the layout anywhere.")
    check_python()
    app, dmg = stage.ROOT / "dist" / "Hone.app", stage.ROOT / "dist" / "Hone.dmg"
    stage.remove([app, dmg])
    app.parent.mkdir(exist_ok=True)
    make_shell(app)
    if found := verify.problems(app, stage.stage(app / "Contents" / "Resources", "mac"), "mac"):
        raise SystemExit("\n".join(found))
    sign(app, identity := os.environ.get("HONE_IDENTITY", ""))
    try_out(app)
    make_dmg(app, dmg, identity, os.environ.get("HONE_NOTARY_PROFILE", ""))
    print(f"{app} is {stage.size_mb(app):.0f} MB, and {dmg.name} {dmg.stat().st_size / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()

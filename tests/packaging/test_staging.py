"""The Mac build's parts that run anywhere. `python packaging/stage.py FOLDER` runs them on the real wheels."""

import plistlib
import struct

import pytest
from macholib import mach_o
from PySide6.QtGui import QImage

import binaries
import build
import shell
import stage
import verify

INTEL = 0x01000007


def mach(loads=(), paths=(), cpu=binaries.ARM64):
    def command(kind, fields, text):
        size = 8 + len(fields) + 4 + 256
        return struct.pack("<III", kind, size, 12 + len(fields)) + fields + text.encode().ljust(256 + 4, b"\0")[:256]

    commands = [command(mach_o.LC_LOAD_DYLIB, bytes(12), name) for name in loads]
    commands += [command(mach_o.LC_RPATH, b"", path) for path in paths]
    return struct.pack("<8I", 0xFEEDFACF, cpu, 0, 6, len(commands), sum(map(len, commands)), 0, 0) + b"".join(commands)


def tree(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def test_a_universal_file_is_thinned_to_its_arm64_slice(tmp_path):
    slices = {INTEL: mach(cpu=INTEL), binaries.ARM64: mach(["/usr/lib/libz.dylib"])}
    table = b"".join(
        struct.pack(">5I", cpu, 0, 4096 * n, len(data), 12) for n, (cpu, data) in enumerate(slices.items(), 1)
    )
    parts = [struct.pack(">II", 0xCAFEBABE, 2) + table, *slices.values()]
    [path] = binaries.find(
        tree(tmp_path, {"lib": b"".join(part.ljust(4096, b"\0") for part in parts), "text": b"hello"})
    )
    binaries.thin(path)
    assert path.read_bytes() == slices[binaries.ARM64]


@pytest.mark.parametrize(
    ("extra", "problem"),
    [
        ({}, None),
        ({"a.so": mach(["/opt/homebrew/lib/libssl.dylib"])}, "loads /opt/homebrew"),
        ({"a.so": mach(["@rpath/libmlx.dylib"], ["@loader_path/lib"])}, "loads @rpath/libmlx"),
        ({"a.so": mach(cpu=INTEL)}, "not for Apple silicon"),
        ({"Frameworks/libmlx.dylib": mach()}, "one libmlx"),
        ({"mlx-1.dist-info/WHEEL": b"Tag: cp312-cp312-macosx_26_0_arm64"}, "macOS 14"),
    ],
)
def test_a_bundle_that_would_fail_on_another_mac_is_caught(tmp_path, extra, problem):
    sound = {
        "mlx/core.so": mach(["@rpath/libmlx.dylib"], ["@loader_path/lib"]),
        "mlx/lib/libmlx.dylib": mach(["/usr/lib/x"]),
    }
    found = verify.mac_problems(tree(tmp_path, sound | extra), tmp_path)
    assert [problem in one for one in found] == [True] * bool(problem)
    assert "mlx/lib/mlx.metallib is missing." in verify.problems(tmp_path, tmp_path, "mac")


def test_qt_keeps_what_its_kept_parts_load_and_is_signed_from_the_inside_out(tmp_path):
    def framework(name, *loads):
        return {
            f"Qt/lib/{name}.framework/Versions/A/{name}": mach(loads),
            f"Qt/lib/{name}.framework/Resources/Info.plist": b"",
        }

    files = {"QtGui.abi3.so": mach(["@rpath/QtGui.framework/x"]), "QtQml.abi3.so": mach(["@rpath/QtQml.framework/x"])}
    files |= framework("QtGui", "@rpath/QtDBus.framework/x") | framework("QtDBus") | framework("QtQml")
    files |= {"Qt/plugins/platforms/libqcocoa.dylib": mach(), "Qt/qml/x": b"", "__init__.py": b"", "qmllint": mach()}
    app = tree(tmp_path / "Hone.app", {"Contents/MacOS/Hone": mach()})
    stage.trim_qt(pyside := tree(app / "PySide6", files))
    order = ["libqcocoa.dylib", "QtGui.abi3.so", "QtDBus.framework", "QtGui.framework", "Hone.app"]
    assert [path.name for path in build.signing_order(app)] == order
    assert (pyside / "Qt/lib/QtGui.framework/Versions/Current/Resources/Info.plist").exists()
    assert sorted(path.name for path in pyside.iterdir()) == ["Qt", "QtGui.abi3.so", "__init__.py"]


def test_the_icon_the_plist_and_the_standard_library(qapp):
    icon = build.icon()
    assert (icon[:4], int.from_bytes(icon[4:8]), icon[8:12]) == (b"icns", len(icon), b"ic11")
    assert QImage.fromData(icon[16 : 8 + int.from_bytes(icon[12:16])]).pixelColor(16, 16).alpha() == 255
    plist = plistlib.loads(plistlib.dumps(build.info_plist()))
    assert plist["CFBundleDocumentTypes"][0]["LSItemContentTypes"] == [
        plist["UTExportedTypeDeclarations"][0]["UTTypeIdentifier"]
    ]
    assert {"sqlite3.dump", "logging.config", "unittest", "encodings.cp1252"} <= set(shell.standard_library())

"""What can be known about a staged tree or a whole bundle without running it."""

import re
from pathlib import Path

import binaries

METADATA = "hone_studio mlx mlx_lm transformers tqdm regex packaging filelock numpy tokenizers huggingface_hub safetensors pyyaml bm25s mcp pyside6_essentials sqlalchemy"  # noqa: E501
# Read as files, or imported by a name that no scanner sees.
NEEDED = (
    *(
        "mlx/core.*.so",
        "mlx/_reprlib_fix.py",
        "mlx/__array_api_info.py",
        "mlx_lm/models/qwen3.py",
        "certifi/cacert.pem",
    ),
    *("mlx_lm/tool_parsers/json_tools.py", "mlx_lm/chat_templates/*.py", "transformers/models/qwen2/*.py"),
    *("engine/store/migrations/versions/0001_*.py", "engine/sandbox/inside.py", "app/gui/pages/run.py"),
    *("engine/_bundled/datasets/handbook/probe.jsonl", "engine/_bundled/resources/window.qss", "qtawesome/fonts/*.ttf"),
    *("engine/sandbox/relay.py", "engine/harbor/side.py", "engine/_bundled/resources/skills/*/SKILL.md"),
    *("docx/templates/*", "PySide6/Qt/plugins/iconengines/libqsvgicon.*", "PySide6/Qt/plugins/imageformats/libqsvg.*"),
)
ON_MAC = (
    *("PySide6/Qt/plugins/platforms/libqcocoa.dylib", "PySide6/Qt/plugins/styles/libqmacstyle.dylib"),
    *("Foundation/__init__.py", "AppKit/__init__.py", "ServiceManagement/__init__.py", "mlx/lib/mlx.metallib"),
)


def problems(bundle: Path, site: Path, system: str) -> list[str]:
    described = {path.name.partition("-")[0].lower() for path in site.glob("*.dist-info")}
    found = [f"{name} has no metadata." for name in METADATA.split() if name not in described]
    found += [
        f"{pattern} is missing." for pattern in NEEDED + ON_MAC * (system == "mac") if not any(site.glob(pattern))
    ]
    return found + (mac_problems(bundle, site) if system == "mac" else [])


def mac_problems(bundle: Path, site: Path) -> list[str]:
    found = []
    if list(bundle.rglob("libmlx.dylib")) != [site / "mlx" / "lib" / "libmlx.dylib"]:
        found.append("There must be one libmlx.dylib, in mlx/lib, since its metallib is looked for beside it.")
    for wheel in site.glob("mlx*.dist-info/WHEEL"):
        if set(re.findall(r"macosx_(\d+)", wheel.read_text(encoding="utf-8"))) - {"14"}:
            found.append(f"{wheel.parent.name} is not the build for macOS 14.")
    for path in binaries.find(bundle):
        name = path.relative_to(bundle)
        if not binaries.arm64(path):
            found.append(f"{name} is not for Apple silicon.")
        else:
            found += [
                f"{name} loads {library}, which is not in the bundle." for library in binaries.unresolved(path, bundle)
            ]
    return found

"""A run's options as one YAML file, which the command line and the window both read and write."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from engine.config import parse_option
from engine.envs.harnesses import settled
from engine.errors import InputError
from engine.files import atomic
from engine.packs.library import list_packs

PATHS = ("pack", "model", "hostfile")


def read_options(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            root = yaml.compose(file, yaml.SafeLoader)  # as nodes, since loading would drop a repeated section
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}. To name a pack, use --pack.") from None
    except yaml.YAMLError as error:
        raise InputError(f"Cannot read the config: {' '.join(str(error).split())}") from None
    if root and not isinstance(root, yaml.MappingNode):
        raise InputError(f"The config {path} must hold `name: value` lines.")
    options: dict[str, Any] = {}
    for key, node in _leaves(root) if root else ():
        if key in options:
            raise InputError(f"{path} line {node.start_mark.line + 1} sets {key} a second time.")
        if isinstance(node, yaml.MappingNode):
            raise InputError(f"{path} line {node.start_mark.line + 1}: {key} takes a value, not more options.")
        listed = isinstance(node, yaml.SequenceNode)
        options[key] = [item.value for item in node.value] if listed else parse_option(key, str(node.value))
    return located(options, path.resolve().parent)


def is_config(path: Path) -> bool:
    """Rather than a simulator, which is YAML too."""
    with suppress(InputError):
        return path.suffix.lower() in (".yaml", ".yml") and not any(
            key == "actions" or key.startswith("state.") for key in read_options(path)
        )
    return False


def located(options: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """With whatever names a file or folder beside the config named in full. A pack's own name always wins."""
    found, names = dict(options), [listing.name for listing in list_packs()]
    for key in PATHS:
        value = options.get(key)
        if value and isinstance(value, str) and not (key == "pack" and value in names):
            path = base / Path(value).expanduser()
            found[key] = str(path.resolve()) if os.path.exists(path) else value  # noqa: PTH110  (which never raises)
    if isinstance(harness := options.get("episode.harness"), str) and harness:
        found["episode.harness"] = settled(harness, base)
    if files := options.get("episode.harness_files"):
        found["episode.harness_files"] = [str(base / Path(name).expanduser()) for name in files]
    return found


def write_options(path: Path, options: Mapping[str, Any]) -> None:
    """What lies inside the file's own folder is named relative to it, so that the two can be moved together."""
    base, tree = path.resolve().parent, dict[str, Any]()
    for key, value in located(options, Path.cwd()).items():
        if key in PATHS and Path(value).is_relative_to(base):
            value = f"./{Path(value).relative_to(base)}"
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = list(value) if isinstance(value, tuple) else value
    with atomic(path) as file:
        file.write(b"# Paths are relative to this file. `hone options` lists every option.\n")
        file.write(yaml.safe_dump(tree, sort_keys=False, allow_unicode=True).encode() if tree else b"")


def _leaves(mapping: yaml.Node, prefix: str = "") -> Iterator[tuple[str, yaml.Node]]:
    for name, node in mapping.value:
        if isinstance(node, yaml.MappingNode) and not prefix:
            yield from _leaves(node, f"{name.value}.")
        elif not node.tag.endswith(":null"):  # an empty value or section leaves the default
            yield f"{prefix}{name.value}", node

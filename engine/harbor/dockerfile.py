"""Whether a Dockerfile does so little that Hone's own sandbox can stand in for its image."""

import json
import posixpath
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from engine.errors import InputError
from engine.harbor.task import text_of

IDLE = ("CMD", "LABEL", "MAINTAINER", "EXPOSE")  # no effect on a command that is run in the container
# Images that hold a shell and perhaps Python, which is what the sandbox has.
PLAIN = re.compile(r"(--platform=\S+ +)?(\S*/)?(debian|ubuntu|alpine|busybox|bash|python)\b(?!\S*/)", re.IGNORECASE)
SYSTEM = re.compile(r"/(usr|bin|sbin|lib|lib64|etc|dev|proc)(/|$)")


@dataclass
class Layout:
    workdir: str = "/"
    copies: list[tuple[Path, str]] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def read_layout(context: Path) -> Layout:
    """Raises, with what it does that needs a container."""
    if not (context / "Dockerfile").is_file():
        raise InputError("it runs in a prebuilt image")
    if (context / ".dockerignore").exists():
        raise InputError("it has a .dockerignore")
    layout, stages = Layout(), 0
    text = re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^[ \t]*#.*\n?", "", text_of(context / "Dockerfile")))
    for line in filter(str.strip, text.splitlines()):
        verb, rest = [*line.split(None, 1), ""][:2]
        if (verb := verb.upper()) in IDLE or (verb == "FROM" and PLAIN.match(rest) and (stages := stages + 1) == 1):
            continue
        try:
            words = [str(word) for word in json.loads(rest)] if rest.startswith("[") else shlex.split(rest)
        except ValueError:
            words = []
        plain = words and "$" not in rest and "<<" not in rest and not words[0].startswith("--")
        if plain and verb == "WORKDIR":
            layout.workdir = _place(layout, " ".join(words))
        elif plain and verb == "ENV":
            pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
            layout.variables |= {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
        elif plain and verb == "COPY" and len(words) > 1:
            layout.copies += _copies(context, layout, words[:-1], words[-1])
        else:
            raise InputError(f"its Dockerfile has “{' '.join(line.split())[:40]}”")
    return layout


def _place(layout: Layout, path: str) -> str:
    if SYSTEM.match(place := "/" + posixpath.normpath(posixpath.join(layout.workdir, path)).lstrip("/")):
        raise InputError(f"its Dockerfile writes to {place}")
    return place


def _copies(context: Path, layout: Layout, patterns: list[str], target: str) -> list[tuple[Path, str]]:
    place, sources = _place(layout, target), []
    for pattern in patterns:
        within = posixpath.normpath(f"/{pattern}").lstrip("/")  # as for Docker, `..` cannot leave the context
        if not (found := sorted(context.glob(within)) if within else [context]):
            raise InputError(f"its Dockerfile copies {pattern}, which is missing")
        sources += found
    made = [layout.workdir, *(to if source.is_dir() else posixpath.dirname(to) for source, to in layout.copies)]
    into = target.endswith(("/", ".")) or len(sources) > 1 or place in ("/tmp", "/root", "/home", "/opt", "/srv", *made)
    return [(path, posixpath.join(place, path.name) if into and path.is_file() else place) for path in sources]

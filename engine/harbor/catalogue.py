"""Harbor tasks as a pack. Each is copied whole into tasks/ID, and its row locks it by revision and digest."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine.episode import Split, Task, ToolCall
from engine.errors import InputError
from engine.harbor.task import CLUTTER, HarborTask, digest_of, read_task, text_of
from engine.packs.pack import TASKS, Pack
from engine.packs.splits import split_tasks

PASSES = "The tests pass"
MAX_TASKS, MAX_DEPTH = 20_000, 4
MAX_DEMONSTRATION_CHARS = 2000
REVISION = re.compile(r"[0-9a-f]{40}")


def task_folders(folder: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    """One that has lost its task.toml is still found, so that it can be reported."""
    if (folder / "task.toml").exists() or ((folder / "instruction.md").exists() and (folder / "tests").is_dir()):
        yield folder
    elif depth and folder.is_dir() and os.access(folder, os.R_OK | os.X_OK):
        for inner in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
            yield from task_folders(inner, depth - 1)


def row_of(task: HarborTask, task_id: str, commit: str = "", origin: str = "") -> Task:
    """Where each step's solution is one short script that stands alone, it is the demonstration."""
    scripts = [_script(step.solution) for step in task.steps]
    steps = tuple(ToolCall("bash", {"command": script}) for script in scripts) if all(scripts) else ()
    digest = digest_of(task.folder)
    data = {"revision": task.settings.task.version or commit or digest[:12], "digest": digest}
    question = "\n\n".join(step.instruction for step in task.steps)
    return Task(
        task_id, question, PASSES, demo=bool(steps), reply="Done.", steps=steps, data=data, source=origin, label=""
    )


def _script(solution: Path | None) -> str:
    if not solution or [path.name for path in solution.iterdir() if path.name not in CLUTTER] != ["solve.sh"]:
        return ""
    if re.match(r"#!(?!.*\b(ba)?sh\b)", text := text_of(solution / "solve.sh")):
        return ""
    script = re.sub(r"\A(#.*\n|\n)+", "", text).strip()
    return script if len(script) <= MAX_DEMONSTRATION_CHARS else ""


def commit_of(folder: Path) -> str:
    if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        with suppress(OSError):
            asked = subprocess.run(["git", "-C", folder, "rev-parse", "HEAD"], capture_output=True, text=True)
            return asked.stdout[:12] if REVISION.match(asked.stdout) else ""
    return ""


def divided(rows: list[Task], held_out: list[Task]) -> dict[Split, list[Task]]:
    """With too few to make three splits of, all go to the probe."""
    splits = split_tasks(rows) if rows else {}
    if not (splits and all(splits.values())):
        splits = {"train": [], "eval": [], "probe": rows}
    return splits | {"probe": [replace(row, demo=False) for row in splits["probe"] + held_out]}


def copy_task(source: Path, pack_folder: Path, task_id: str) -> None:
    shutil.copytree(source, pack_folder / TASKS / task_id, ignore=shutil.ignore_patterns(*CLUTTER))


def locked(pack: Pack, row: Task) -> HarborTask:
    """The pack's copy, if it is still what was imported."""
    folder = pack.folder / TASKS / row.id
    try:
        if digest_of(folder) == row.data.get("digest"):
            return read_task(folder)
    except (InputError, OSError) as error:
        raise InputError(f"Its copy in the pack cannot be read: {error}.") from None
    raise InputError("Its copy in the pack has changed since it was imported. Import it again, with --replace.")


def origin_changed(row: Task) -> bool:
    try:
        return (
            Path(row.source).is_absolute()
            and Path(row.source).is_dir()
            and digest_of(Path(row.source)) != row.data.get("digest")
        )
    except (InputError, OSError):
        return True

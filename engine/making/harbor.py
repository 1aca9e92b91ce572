"""A draft from a Harbor task, a folder of them, or a set on Harbor Hub."""

import re
import shutil
import zlib
from itertools import islice
from pathlib import Path

from engine.episode import Task
from engine.errors import InputError
from engine.harbor import program
from engine.harbor.catalogue import MAX_TASKS, commit_of, divided, row_of, task_folders
from engine.harbor.task import read_task
from engine.making.draft import Draft, Skipped, name_from
from engine.packs.folder import checked
from engine.packs.pack import PackInfo
from engine.paths import data_dir

HUB = "hub:"
TURNS = 20


def holds_tasks(path: Path) -> bool:
    return any(task_folders(path))


def import_from(source: str) -> Draft:
    """A folder, or hub:NAME. Blocks."""
    return import_hub(source.removeprefix(HUB)) if source.startswith(HUB) else import_tasks(Path(source).expanduser())


def import_hub(name: str) -> Draft:
    folder = data_dir() / "harbor" / name_from(name)
    shutil.rmtree(folder, ignore_errors=True)
    program.download(name, folder)
    draft = import_tasks(folder, name.partition("@")[2])
    draft.info = draft.info.model_copy(update={"source": f"Harbor Hub: {name}"})
    return draft


def import_tasks(folder: Path, revision: str = "") -> Draft:
    folder = folder.resolve()
    found = list(islice(task_folders(folder), MAX_TASKS + 1))
    if not found:
        raise InputError(f"{folder} holds no Harbor task: there is no task.toml. For documents, use `pack from-docs`.")
    if len(found) > MAX_TASKS:
        raise InputError(f"{folder} holds more than the limit of {MAX_TASKS:,} tasks.")
    about = "Harbor tasks: shell commands in a sandbox, marked by each task's own tests."
    info = PackInfo(name=name_from(folder.name), environment="terminal", description=about, turns=TURNS)
    draft, revision = Draft(info, {}), revision or commit_of(folder)
    rows: dict[bool, list[Task]] = {False: [], True: []}  # by whether they carry a canary
    taken = set[str]()
    for path in found:
        name = str(path.relative_to(folder)) if path != folder else path.name
        task_id = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.")[:150] or "task"
        task_id += f"-{zlib.crc32(bytes(Path(name))):08x}" * (task_id.lower() in taken or not name.isascii())
        try:
            task = read_task(path)
            rows[task.canary].append(checked(row_of(task, task_id, revision, str(path)), info, (), "it"))
        except (InputError, OSError) as error:
            draft.skipped.append(Skipped(0, f"{name}: {str(error).rstrip('.')}."))
        else:
            draft.folders[task_id] = path
            taken.add(task_id.lower())
    if not draft.folders:
        raise InputError(f"No task in {folder} can be read. {draft.skipped[0].reason}")
    draft.splits = divided(rows[False], rows[True])
    if rows[True]:
        draft.notes.append(
            f"A canary line asks that {len(rows[True]):,} of them not be trained on, so those only score."
        )
    if rows[False] and not draft.splits["train"]:
        draft.notes.append("There are too few different tasks to train on, so the pack can only score a model.")
    return draft

"""A pack that has yet to be saved, and saving it."""

import re
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

from engine.episode import SPLITS, Split, Task
from engine.errors import InputError
from engine.harbor.catalogue import copy_task
from engine.packs.folder import checked, copy_tasks, read_pack, write_pack
from engine.packs.library import built_in_names
from engine.packs.pack import TASKS, Document, Pack, PackInfo
from engine.packs.splits import split_tasks
from engine.paths import data_dir

NAME = re.compile(r"\w[\w .-]{0,79}")


@dataclass(frozen=True)
class Skipped:
    line: int  # or the row of a sheet, or the item of a list; 0 for a whole file
    reason: str


@dataclass
class Draft:
    info: PackInfo
    splits: dict[Split, list[Task]]
    corpus: list[Document] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how it was made, for whoever reviews it
    skipped: list[Skipped] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # of an imported table
    mapping: dict[str, str] = field(default_factory=dict)  # what each part of a task was read from
    template: bool = False  # stands in for what a model failed to write
    folders: dict[str, Path] = field(default_factory=dict)  # of Harbor tasks, by id

    @staticmethod
    def of(pack: Pack) -> "Draft":
        if pack.info.environment == "terminal":
            raise InputError("Harbor tasks are edited in their own folders. Change them there, and import them again.")
        return Draft(pack.info, {split: list(pack.splits[split]) for split in SPLITS}, list(pack.corpus))

    @property
    def tasks(self) -> list[Task]:
        return [task for split in SPLITS for task in self.splits[split]]

    def as_pack(self) -> Pack:
        """To try it out."""
        documents = {document.id for document in self.corpus}
        splits = {
            s: tuple(checked(t, self.info, documents, f"The task {t.id}") for t in self.splits[s]) for s in SPLITS
        }
        return Pack(self.info, Path(), "", tuple(self.corpus), splits)

    def trial(self, task: Task) -> tuple[Pack, Task]:
        """Just enough of it to play one task, whatever state the others are in."""
        pack = Draft(self.info, {"train": [task], "eval": [], "probe": []}, self.corpus).as_pack()
        return pack, pack.splits["train"][0]

    def split_again(self) -> "Draft":
        """An evidence task can be demonstrated only if its search is known to work."""
        tasks = [task for tasks in self.as_pack().splits.values() for task in tasks]
        return replace(self, splits=split_tasks([replace(t, demo=t.demo or not self.corpus) for t in tasks]))


def name_from(text: str) -> str:
    return "-".join(re.findall(r"\w+", text.lower())[:5])[:60] or "my-pack"


def free_name(name: str) -> str:
    numbered = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(own for own in numbered if own not in built_in_names() and not (data_dir() / "packs" / own).exists())


def folder_for(name: str, replacing: bool = False) -> Path:
    if not NAME.fullmatch(name):
        raise InputError(f"“{name[:100]}” cannot name a pack. Use up to 80 letters, digits, spaces, dots and hyphens.")
    if name.lower() in built_in_names():
        raise InputError(f"“{name}” is a built-in pack. Choose another name.")
    if (folder := data_dir() / "packs" / name).exists() and not replacing:
        raise InputError(f"There is a pack named “{name}” already. Choose another name, or replace it.")
    return folder


def save(draft: Draft, name: str, replacing: bool = False, untouched: bool = False) -> Pack:
    """It is written aside and read back first, so that a pack which does not open never replaces one that does.

    An `untouched` import has just been checked and split, and reading it back would take nearly as long again.
    """
    folder = folder_for(name, replacing)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder.parent) as aside:
        new = Path(aside, "new")
        info = draft.info.model_copy(update={"name": name})
        write_pack(new, info, draft.corpus, draft.splits)
        for task_id, source in draft.folders.items():
            copy_task(source, new, task_id)
        try:
            pack = draft.as_pack() if untouched else read_pack(new)
        except InputError as error:
            raise InputError(str(error).replace(f"{new}/", "")) from None
        if folder.exists():
            if draft.folders and (folder / TASKS).exists():
                (folder / TASKS).rename(Path(aside, "old"))
            for path in sorted(new.iterdir()):  # whatever else the user keeps in the folder stays
                path.replace(folder / path.name)
        else:
            new.rename(folder)
    return Pack(info, folder, pack.digest, pack.corpus, pack.splits)


def save_copy(pack: Pack, folder: Path) -> None:
    """To send to someone. The Finder shows a folder named *.honepack as one document."""
    if folder.exists() and not (folder / "dataset.json").is_file():
        raise InputError(f"{folder} is there already, and is not a pack.")
    copy_tasks(pack, folder)
    write_pack(folder, pack.info, pack.corpus, pack.splits)


def drop_tasks(pack: Pack, ids: Collection[str]) -> None:
    """The others keep their splits."""
    kept = {split: [task for task in tasks if task.id not in ids] for split, tasks in pack.splits.items()}
    if not kept["probe"]:
        raise InputError("That would leave the probe empty. Mend the tasks, and import them again.")
    write_pack(pack.folder, pack.info, pack.corpus, kept)


def remove(name: str) -> None:
    """Runs keep their own copies."""
    if name in built_in_names() or not (folder := folder_for(name, replacing=True)).is_dir():
        raise InputError(f"You have no pack of your own named “{name}”.")
    if folder.is_symlink():
        folder.unlink()
    else:
        shutil.rmtree(folder)

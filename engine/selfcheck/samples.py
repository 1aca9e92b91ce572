"""A pack and settings with which a tiny model gets through a whole run in seconds."""

from collections.abc import Sequence
from pathlib import Path

from engine.episode import Split, Task
from engine.packs.folder import read_pack, write_pack
from engine.paths import bundled

# SFT learns the form just well enough for RL's rewards to differ.
OPTIONS = {
    "episode.max_new_tokens": 24,
    "sft.epochs": 20,
    "sft.learning_rate": 1e-2,
    "rl.steps": 3,
    "rl.tasks_per_step": 3,
    "rl.forks": 0,
}


def make_pack(folder: Path) -> Path:
    """The handbook, cut to a few tasks of each class."""
    pack = read_pack(bundled("datasets") / "handbook")

    def some(tasks: Sequence[Task], each: int) -> list[Task]:
        return [task for name in pack.info.classes for task in [t for t in tasks if t.answer == name][:each]]

    train = pack.splits["train"]
    splits: dict[Split, list[Task]] = {
        "train": some([t for t in train if t.demo], 2) + some([t for t in train if not t.demo], 2),
        "eval": some(pack.splits["eval"], 1),
        "probe": some(pack.splits["probe"], 2),
    }
    write_pack(folder, pack.info.model_copy(update={"name": "tiny"}), pack.corpus, splits)
    return folder

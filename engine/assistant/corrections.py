"""A corrected reply, saved into a pack as a demonstration."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from engine.episode import SPLITS, Message, Split, Task
from engine.errors import InputError, require_text
from engine.making.draft import Draft, folder_for, save
from engine.packs.folder import read_pack
from engine.packs.grader import Grader
from engine.packs.pack import PackInfo

SOURCE, USUAL_PACK = "Chat", "corrections"
# A correction's split is settled when it is saved, so nothing that has been trained on ever moves to the probe.
TURNS: list[Split] = ["train", "train", "probe", "eval", "train", "train", "train", "probe", "train", "train"]


def save_correction(messages: Sequence[Message], reply: str, name: str = USUAL_PACK) -> Split:
    """In place of the reply to the last question. A pack of that name is made if there is none. Blocks."""
    talk = [message for message in messages if message.role != "tool" and message.content and not message.calls]
    asked = [at for at, message in enumerate(talk) if message.role == "user"]
    if not (asked and reply.strip()):
        raise InputError("A correction needs a question, and the reply that it should have had.")
    require_text(reply)
    if (folder := folder_for(name, replacing=True)).exists():
        draft = Draft.of(read_pack(folder))
    else:
        about = {"description": "Replies that you corrected in Chat.", "source": SOURCE}
        info = PackInfo(name=name, environment="reply", graders=(Grader(kind="overlap"),), **about)  # type: ignore[arg-type]
        draft = Draft(info, {split: [] for split in SPLITS})
    if draft.info.environment != "reply":
        raise InputError(f"{name} is not a pack of plain questions and replies. Name another, or a new one.")
    talk, ids = talk[: asked[-1] + 1], {task.id for task in draft.tasks}
    task_id = next(own for number in range(1, len(ids) + 2) if (own := f"chat-{number}") not in ids)
    task = Task(task_id, talk[-1].content, reply.strip(), messages=tuple(talk) if len(talk) > 1 else (), source=SOURCE)
    rest = {split: [t for t in tasks if t.asked != task.asked] for split, tasks in draft.splits.items()}
    again = [split for split in SPLITS if len(rest[split]) < len(draft.splits[split])]

    def into(split: Split) -> Split:
        save(replace(draft, splits=rest | {split: [*rest[split], replace(task, demo=split == "train")]}), name, True)
        return split

    if again or draft.info.source != SOURCE:
        return into([*again, "train"][0])
    for split in dict.fromkeys([TURNS[len(ids) % len(TURNS)], *SPLITS]):
        with suppress(InputError):  # it is too like a question in another split
            return into(split)
    return into("train")

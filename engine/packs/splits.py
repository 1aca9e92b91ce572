"""Dividing tasks between train, eval and probe, with near-duplicates kept on one side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from engine.episode import SPLITS, Split, Task
from engine.order import mixed
from engine.packs.overlap import Lookalikes

DECISIVE_PROBE, MAX_PROBE, MAX_EVAL = 60, 300, 96
TRIES = 10  # for each held-out place, before concluding that the rest are all alike


def split_tasks(tasks: Sequence[Task], most_probe: int = MAX_PROBE) -> dict[Split, list[Task]]:
    """Tasks about one document stay together too. Only training tasks keep their demonstrations."""
    count, lookalikes = len(tasks), Lookalikes([task.asked for task in tasks])
    about: dict[str, list[int]] = defaultdict(list)
    documents = [task.doc_id or "".join(task.hidden[:1]) for task in tasks]
    for at, document in enumerate(documents):
        about[document] += [at] * bool(document)
    sides: dict[int, Split] = {}

    def cluster(seed: int, most: int) -> list[int]:
        """Empty if it is too large to hold out."""
        found = [seed]
        for at in found:
            for other in (*islice(lookalikes.of(at), most), *about[documents[at]]):
                found += [other] * (other not in found)
            if len(found) > most:
                return []
        return found

    shuffled = mixed(range(count), lambda at: tasks[at].kind, [0])
    kinds = len({task.kind for task in tasks})
    sizes: dict[Split, int] = {
        "probe": min(max(count // 5, min(DECISIVE_PROBE, count // 3)), most_probe),
        "eval": min(max(count // 10, min(kinds, count // 4), int(count > 2)), MAX_EVAL),
    }
    for split, wanted in sizes.items():
        full = len(sides) + wanted
        free = [at for at in shuffled if at not in sides]
        one_of_each = {tasks[at].kind: at for at in reversed(free)}.values()  # or a rare class might be missed
        for seed in islice(chain(one_of_each, free), TRIES * wanted):
            if seed not in sides:
                sides |= dict.fromkeys(cluster(seed, min(max(wanted, count // 4), DECISIVE_PROBE)), split)
            if len(sides) >= full:
                break
    splits: dict[Split, list[Task]] = {split: [] for split in SPLITS}
    for at, task in enumerate(tasks):
        splits[sides.get(at, "train")].append(replace(task, demo=False) if at in sides else task)
    return splits

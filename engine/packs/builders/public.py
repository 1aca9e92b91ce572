"""GSM8K and HumanEval, from their published files."""

import gzip
import json
import re
from dataclasses import replace
from itertools import islice

from engine.episode import Split, Task
from engine.packs.overlap import Lookalikes
from engine.packs.pack import Document, PackInfo

GSM8K_EVAL = 200


def build_gsm8k(_: PackInfo, files: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    """The probe is the whole official test set. A training problem that nearly repeats a held-out one is left out."""

    def tasks(name: str, file: bytes) -> list[Task]:
        rows = [(row["question"], *row["answer"].split("####")) for row in map(json.loads, file.splitlines())]
        return [
            Task(f"{name}-{n}", question, gold, reply=f"{re.sub('<<.*?>>', '', working)}Answer: {gold}")
            for n, (question, working, answer) in enumerate(rows, 1)
            if (gold := answer.strip().replace(",", ""))
        ]

    probe, rest = tasks("test", files[1]), tasks("train", files[0])
    lookalikes, held = Lookalikes([task.question for task in (*rest, *probe)]), range(len(rest), len(rest) + len(probe))
    checks = list(islice((at for at in range(len(rest)) if next(lookalikes.of(at), None) is None), GSM8K_EVAL))
    left_out = {*checks, *(other for at in held for other in lookalikes.of(at))}
    train = [replace(task, demo=True) for at, task in enumerate(rest) if at not in left_out]
    return [], {"train": train, "eval": [rest[at] for at in checks], "probe": probe}


def build_humaneval(_: PackInfo, files: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    probe = [
        Task(
            row["task_id"],
            f"```python\n{row['prompt'].strip()}\n```",
            f"```python\n{(row['prompt'] + row['canonical_solution']).strip()}\n```",
            data={
                "setup": row["prompt"],
                "tests": f"{row['test']}\ncheck({row['entry_point']})",
                "entry_point": row["entry_point"],
            },
        )
        for row in map(json.loads, gzip.decompress(files[0]).splitlines())
    ]
    return [], {"train": [], "eval": [], "probe": probe}

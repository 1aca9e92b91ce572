"""Generated Harbor tasks for a shell. They name no absolute path, so the Mac's sandbox can run them."""

import random
import shutil
from pathlib import Path
from typing import Any

from engine.episode import Split, Task
from engine.harbor.catalogue import row_of
from engine.harbor.task import read_task
from engine.packs.pack import TASKS, Document, PackInfo
from engine.packs.splits import split_tasks

Files = dict[str, list[str]]

COUNT, PROBE = 480, 96
NAMES = (
    "agenda alerts backlog badges budget clients crew diary drafts errands events fleet guests ideas invoices journal "
    "ledger menu minutes notes orders parts plan prices queue recipes report roster routes scores stock summary "
    "supplies tally tickets todo totals visits wishes zones"
).split()
FOLDERS = "archive backup done export inbox old outbox pending review shared spare vault".split()
WORDS = (
    "acorn basil cedar delta ember fern grape heron iris jade kelp lemon maple nickel olive pearl quartz raven sage "
    "tulip umber violet walnut yarrow zinc"
).split()

SETTINGS = """\
schema_version = "1.4"

[task]
name = "hone/{name}"
version = "1"

[agent]
timeout_sec = 60

[verifier]
timeout_sec = 60
"""
DOCKERFILE = "FROM debian:bookworm-slim\nWORKDIR /app\nCOPY files/ .\n"
# Everything is compared, so that writing every likely file, or damaging another, fails. BSD's wc pads its count.
TESTS = """\
#!/bin/bash
if diff -rw "$(dirname "$0")/expected" .; then reward=1; else reward=0; fi
echo $reward > "$HONE_ROOT/logs/verifier/reward.txt"
"""

# Each command, and two ways to ask for it. The files a and b exist, and c does not.
CHORES = {
    "cp {a} {c}": "Copy {a} to {c}.|Make {c} a duplicate of {a}.",
    "mv {a} {c}": "Rename {a} to {c}.|{c} is the new name for {a}. Change it.",
    "rm {a}": "Delete {a}, and leave {b} alone.|Keep {b}, but remove {a}.",
    "wc -l < {a} > {c}": "Count the lines of {a} into {c}.|Write in {c} how many lines {a} has.",
    "sort {a} > {c}": "Sort {a} into {c}.|{c} should hold the lines of {a} in order.",
    "sort -r {a} > {c}": "Sort {a} backwards into {c}.|{c} should list {a} from Z to A.",
    "sort -u {a} > {c}": "Save the distinct lines of {a}, sorted, as {c}.|Fill {c} with {a} sorted, without repeats.",
    "head -n {n} {a} > {c}": "Save the first {n} lines of {a} as {c}.|Put in {c} the top {n} lines from {a}.",
    "tail -n {n} {a} > {c}": "Save the last {n} lines of {a} as {c}.|Put in {c} the bottom {n} lines from {a}.",
    "grep {old} {a} > {c}": "Save the lines of {a} with {old} as {c}.|Collect in {c} each {old} line from {a}.",
    "grep -v {old} {a} > {c}": "Save the lines of {a} without {old} as {c}.|Put all but {a}'s {old} lines in {c}.",
    "echo {new} >> {a}": "Add the line {new} to the end of {a}.|{a} lacks a last line, {new}. Append it.",
    "cat {a} {b} > {c}": "Join {a} and then {b} into {c}.|{c} should be {a} followed by {b}.",
    "tr a-z A-Z < {a} > {c}": "Write {a} in capitals to {c}.|Make {c} an upper-case copy of {a}.",
    "sed s/{old}/{new}/ {a} > {c}": "Copy {a} to {c}, changing {old} to {new}.|Make {c} from {a} with {new} for {old}.",
    "mkdir {to} && mv {a} {to}": "Move {a} into a new folder, {to}.|Create the folder {to} and put {a} in it.",
}


def _changes(files: dict[str, list[str]], a: str, b: str, c: str, n: int, old: str, new: str, to: str) -> list[Files]:
    """What each of CHORES does, in its order. A file with no lines is one that must be gone."""
    lines = files[a]
    return [
        {c: lines},
        {a: [], c: lines},
        {a: []},
        {c: [str(len(lines))]},
        {c: sorted(lines)},
        {c: sorted(lines, reverse=True)},
        {c: sorted(set(lines))},
        {c: lines[:n]},
        {c: lines[-n:]},
        {c: [line for line in lines if line == old]},
        {c: [line for line in lines if line != old]},
        {a: [*lines, new]},
        {c: lines + files[b]},
        {c: [line.upper() for line in lines]},
        {c: [new if line == old else line for line in lines]},
        {a: [], f"{to}/{a}": lines},
    ]


def write_task(folder: Path, rng: random.Random) -> None:
    a, b, c = (f"{name}.{rng.choice(['txt', 'log', 'md'])}" for name in rng.sample(NAMES, 3))
    files = {name: (some := rng.sample(WORDS, rng.randint(5, 7))) + rng.sample(some, 2) for name in (a, b)}
    old, new = rng.choice(files[a]), rng.choice([word for word in WORDS if word not in files[a]])
    slots: dict[str, Any] = {"a": a, "b": b, "c": c, "n": rng.randint(2, 4), "old": old, "new": new}
    slots["to"] = rng.choice(FOLDERS)
    (command, wordings), changes = rng.choice(list(zip(CHORES.items(), _changes(files, **slots), strict=True)))
    instruction, command = (text.format(**slots) for text in (rng.choice(wordings.split("|")), command))
    texts = {
        "task.toml": SETTINGS.format(name=folder.name),
        "instruction.md": f"{instruction}\n",
        "environment/Dockerfile": DOCKERFILE,
        "tests/test.sh": TESTS,
        "solution/solve.sh": f"#!/bin/bash\n{command}\n",
    }
    for place, own in (("environment/files", files), ("tests/expected", files | changes)):
        texts |= {f"{place}/{name}": "\n".join([*lines, ""]) for name, lines in own.items() if lines}
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def build_shell(folder: Path, _: PackInfo, __: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    shutil.rmtree(folder / TASKS, ignore_errors=True)
    rng, rows = random.Random(0), []
    for name in (f"shell-{number:03}" for number in range(1, COUNT + 1)):
        write_task(folder / TASKS / name, rng)
        rows.append(row_of(read_task(folder / TASKS / name), name))
    return [], split_tasks(rows, PROBE)

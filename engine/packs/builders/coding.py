"""Generated programming tasks: `coding` asks for a function, and `multi-file` for a repair."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from engine.episode import Split, Task, ToolCall
from engine.packs.pack import Document, PackInfo
from engine.packs.splits import split_tasks

PROBE, CASES = 100, 8


@dataclass(frozen=True)
class Piece:
    name: str
    words: str
    code: str
    work: Callable[[Any], Any]  # the same again, so that the tests' values owe nothing to the code that they test


FILTERS = [
    Piece("even", "even numbers", "x % 2 == 0", lambda x: not x & 1),
    Piece("odd", "odd numbers", "x % 2 == 1", lambda x: x & 1),
    Piece("positive", "positive numbers", "x > 0", (0).__lt__),
    Piece("negative", "negative numbers", "x < 0", (0).__gt__),
    *(Piece(f"over{n}", f"numbers above {n}", f"x > {n}", n.__lt__) for n in (2, 5, 7)),
    *(Piece(f"under{n}", f"numbers below {n}", f"x < {n}", n.__gt__) for n in (3, 6, 8)),
    *(Piece(f"by{n}", f"multiples of {n}", f"x % {n} == 0", lambda x, n=n: x // n * n == x) for n in (3, 4)),  # type: ignore[misc]
]
CHANGES = [
    Piece("squared", "squared", "x * x", lambda x: x**2),
    Piece("cubed", "cubed", "x ** 3", lambda x: x * x * x),
    Piece("doubled", "doubled", "x * 2", lambda x: x + x),
    Piece("negated", "negated", "-x", (0).__sub__),
    *(Piece(f"plus{n}", f"increased by {n}", f"x + {n}", n.__add__) for n in (1, 10)),
    *(Piece(f"minus{n}", f"reduced by {n}", f"x - {n}", n.__rsub__) for n in (4, 9)),
]
ENDS = [
    Piece("sum", "the sum", "sum({})", sum),
    Piece("list", "a list", "[{}]", list),
    Piece("sorted", "a sorted list", "sorted({})", sorted),
    Piece("set", "a set", "{{{}}}", set),
    Piece("max", "the largest", "max({})", max),
]


def _tests(rng: random.Random, name: str, keep: Piece, change: Piece, end: Piece, count: int) -> str:
    """Each list holds every boundary, so that no near miss passes."""
    lists = [rng.sample(range(-9, 13), 22 if at == count - 1 else 6) for at in range(count)]
    kept = [(xs, [change.work(x) for x in xs if keep.work(x)]) for xs in lists]
    return "\n".join(f"assert {name}({xs}) == {end.work(own)!r}" for xs, own in kept if own)


def _specifications() -> Iterator[tuple[str, str, Piece, Piece, Piece]]:
    for keep, change, end in product(FILTERS, CHANGES, ENDS):
        yield (
            f"{end.name}_{keep.name}_{change.name}",
            f"{end.words} of the {keep.words} in xs, each {change.words}",
            keep,
            change,
            end,
        )


def build_coding(_: PackInfo, __: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    rng, tasks = random.Random(0), []
    for name, words, keep, change, end in _specifications():
        code = f"def {name}(xs):\n    return {end.code.format(f'{change.code} for x in xs if {keep.code}')}"
        data = {"entry_point": name, "tests": _tests(rng, name, keep, change, end, CASES)}
        question = f"Write {name}(xs), which returns {words}."
        tasks.append(Task(name, question, f"```python\n{code}\n```", demo=True, data=data, label=""))
    return [], split_tasks(tasks, PROBE)


def build_multi_file(_: PackInfo, __: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    """One of two helper files is wrong, and the task does not say which."""
    rng, tasks = random.Random(0), []
    for name, words, keep, change, end in _specifications():
        body = end.code.format("change(x) for x in xs if keep(x)")
        right = {
            "main.py": f"from keep import keep\nfrom change import change\n\ndef {name}(xs):\n    return {body}\n",
            "keep.py": f"def keep(x):\n    return {keep.code}\n",
            "change.py": f"def change(x):\n    return {change.code}\n",
        }
        path, piece, others = rng.choice([("keep.py", keep, FILTERS), ("change.py", change, CHANGES)])
        wrong = right[path].replace(piece.code, rng.choice([other for other in others if other is not piece]).code)
        tests, visible = (f"from main import {name}\n{_tests(rng, name, keep, change, end, n)}" for n in (3 * CASES, 3))
        steps = [ToolCall("read_file", {"path": own}) for own in ("keep.py", "change.py")]
        steps += [ToolCall("write_file", {"path": path, "content": right[path]}), ToolCall("run_tests", {})]
        question = f"{name}(xs) in main.py should return {words}. It uses keep.py and change.py. Fix the bug."
        data = {"files": right | {path: wrong}, "tests": tests, "visible_tests": visible}
        tasks.append(Task(name, question, f"Fixed {path}.", demo=True, steps=tuple(steps), data=data, label=""))
    return [], split_tasks(tasks, PROBE)

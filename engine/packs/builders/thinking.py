"""Generated word problems: `reasoning` is worked out in words, and `calculator` with a tool."""

import random
from collections.abc import Callable

from engine.episode import Split, Task, ToolCall
from engine.packs.pack import Document, PackInfo
from engine.packs.splits import split_tasks

TASKS, PROBE = 750, 150
NAMES = (
    "Ada Bo Cyd Dev Eli Fay Gus Hana Ivo Jun Kit Lev Mia Noor Oto Pia Quin Rex Sol Tess Uma Vik Wren Yul Zoe".split()
)
THINGS = "apples bolts candles coins eggs jars marbles nails pens plums seeds shells stamps tiles".split()
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
ORDERS = [("taller", "tallest", "shortest"), ("older", "oldest", "youngest"), ("faster", "fastest", "slowest")]

Problem = tuple[str, str, str]  # the question, the working and the answer


def _ranking(rng: random.Random) -> Problem:
    people, (more, most, least) = rng.sample(NAMES, rng.choice([3, 4])), rng.choice(ORDERS)
    facts = [f"{people[at]} is {more} than {people[at + 1]}." for at in range(len(people) - 1)]
    rng.shuffle(facts)
    asked, answer = rng.choice([(most, people[0]), (least, people[-1])])
    return f"{' '.join(facts)} Who is {asked}?", f"From {most} to {least}: {', '.join(people)}.", answer


def _swaps(rng: random.Random) -> Problem:
    held = dict(zip(people := rng.sample(NAMES, 3), rng.sample(THINGS, 3), strict=True))
    told, working = [f"{name} has the {thing}." for name, thing in held.items()], []
    for _ in range(2):
        a, b = rng.sample(people, 2)
        held[a], held[b] = held[b], held[a]
        told.append(f"{a} and {b} swap.")
        working.append(f"Now {a} has the {held[a]} and {b} has the {held[b]}.")
    return f"{' '.join(told)} What does {(asked := rng.choice(people))} have?", " ".join(working), held[asked]


def _days(rng: random.Random) -> Problem:
    (a, b), start, gap, way = rng.sample(NAMES, 2), rng.randrange(7), rng.randint(2, 5), rng.choice([1, -1])
    passed = [DAYS[(start + way * step) % 7] for step in range(1, gap + 1)]
    when = f"{gap} days {'later' if way > 0 else 'earlier'}"
    return (
        f"{a} comes on {DAYS[start]}, and {b} comes {when}. On which day does {b} come?",
        f"Count {gap}: {', '.join(passed)}.",
        passed[-1],
    )


def _sequence(rng: random.Random) -> Problem:
    first, step = rng.randint(1, 60), rng.randint(2, 9)
    *shown, answer = (first + step * at for at in range(5))
    return (
        f"What comes next: {', '.join(map(str, shown))}?",
        f"Each is {step} more. {shown[-1]} + {step} = {answer}.",
        str(answer),
    )


def _generate(make: Callable[[random.Random, str], Task]) -> tuple[list[Document], dict[Split, list[Task]]]:
    rng = random.Random(0)
    tasks = {task.question: task for task in (make(rng, f"t{number}") for number in range(1, TASKS + 1))}
    return [], split_tasks(list(tasks.values()), PROBE)


def build_reasoning(_: PackInfo, __: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    def make(rng: random.Random, name: str) -> Task:
        question, working, answer = rng.choice([_ranking, _swaps, _days, _sequence])(rng)
        return Task(name, question, answer, demo=True, reply=f"{working}\nAnswer: {answer}", label="")

    return _generate(make)


def build_calculator(_: PackInfo, __: list[bytes]) -> tuple[list[Document], dict[Split, list[Task]]]:
    def make(rng: random.Random, name: str) -> Task:
        who, thing = rng.choice(NAMES), rng.choice(THINGS)
        a, b, c, n = rng.randint(23, 97), rng.randint(14, 89), rng.randint(101, 299), rng.randint(3, 9)
        question, sums, answer = rng.choice(
            [
                (
                    f"{who} has {a} boxes of {b} {thing}, and finds {c} more. How many is that?",
                    (f"{a} * {b}", f"{a * b} + {c}"),
                    a * b + c,
                ),
                (
                    f"{who} buys {a} bags of {b} {thing}, and gives {c} away. How many are left?",
                    (f"{a} * {b}", f"{a * b} - {c}"),
                    a * b - c,
                ),
                (
                    f"{who} sells {c} {thing}, then {a} more, for {n} each. What does that earn?",
                    (f"{c} + {a}", f"{c + a} * {n}"),
                    (c + a) * n,
                ),
                (
                    f"{who} has {n * c + b} {thing}, keeps {b}, and makes {n} even piles. How many in each?",
                    (f"{n * c + b} - {b}", f"{n * c} / {n}"),
                    c,
                ),
            ]
        )
        steps = tuple(ToolCall("calculate", {"expression": expression}) for expression in sums)
        return Task(name, question, str(answer), demo=True, reply=f"Answer: {answer}", steps=steps, label="")

    return _generate(make)

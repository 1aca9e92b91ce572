"""A pack from one sentence. The model fills in forms; Hone builds the pack, and keeps only what passes its audit."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from engine.envs import answers
from engine.episode import Task
from engine.errors import InputError
from engine.making.draft import Draft, Skipped, name_from
from engine.making.forms import Fill, form, shots, text
from engine.making.importer import from_tasks
from engine.making.scenarios import TEMPLATES, scenario_draft, simulator_draft
from engine.packs.audit import audit
from engine.packs.folder import make_info
from engine.packs.search import terms

MAX_GOAL_CHARS = 500
USUAL_EXAMPLES, LEAST_TASKS, BATCH, DESIGNS = 120, 24, 32, 8
LEVELS = range(8)
WORD: dict[str, Any] = {"type": "string", "pattern": "^[a-z]{3,12}$"}
STEP: dict[str, Any] = {"enum": [1, 2]}
Progress = Callable[[int, int], None]

EXAMPLES = [
    ("Give the plural of a noun", {"question": "What is the plural of mouse?", "answer": "mice"}),
    ("Sort messages by urgency", {"question": "The server is down and nobody can log in.", "answer": "urgent"}),
    ("Convert hours to minutes", {"question": "How many minutes are in 3 hours?", "answer": "180"}),
]
QUANTITIES = [
    ("Keep a greenhouse comfortable", {"first": "warmth", "second": "humidity"}),
    ("Drive a lorry safely", {"first": "speed", "second": "distance"}),
    ("Run a small bakery", {"first": "flour", "second": "bread"}),
]
ACTIONS = [
    ("warmth", {"raise": "heat", "raise_by": 2, "lower": "cool", "lower_by": 1}),
    ("speed", {"raise": "accelerate", "raise_by": 1, "lower": "brake", "lower_by": 2}),
    ("bread", {"raise": "bake", "raise_by": 1, "lower": "sell", "lower_by": 1}),
]
COPIED = {name for _, names in QUANTITIES for name in names.values()}
HINTS = {
    "navigation": "navigate walk move grid maze robot route path reach go travel drive",
    "workflow": "tool order ticket step process customer refund support check approve workflow",
    "resources": "resource tank battery level energy water fuel stock budget control keep balance",
}


def read_goal(said: str) -> tuple[bool, str]:
    """Whether it asks for a simulator, and the goal. Without /il or /rl, it asks for demonstrations."""
    command, _, rest = " ".join(said.split()).partition(" ")
    if command.startswith("/") and command.lower() not in ("/il", "/rl"):
        raise InputError(f"{command} is not a command. Begin with /il for demonstrations, or /rl for a simulator.")
    goal = rest if command.startswith("/") else f"{command} {rest}".strip()
    if not 0 < len(goal) <= MAX_GOAL_CHARS:
        raise InputError(f"Say what the model should learn, in up to {MAX_GOAL_CHARS} characters.")
    return command.lower() == "/rl", goal


async def _fit(draft: Draft) -> str:
    """Why it cannot be used, if it cannot."""
    if len(draft.tasks) < LEAST_TASKS:
        return f"Only {len(draft.tasks)} tasks came of it."
    return next(iter((await audit(draft.as_pack())).problems), "")


async def demonstrations(fill: Fill, goal: str, writer: str, wanted: int, progress: Progress) -> Draft:
    asking = shots("Write one new example of the task: a question, and its short, correct answer.", EXAMPLES, goal)
    schema, kept, tried = form(question=text(most=160), answer=text(most=80)), dict[str, Task](), 0
    while len(kept) < wanted and tried < 3 * wanted:
        progress(len(kept), wanted)
        for filled in filter(None, await asyncio.gather(*(fill(asking, schema, [tried + n]) for n in range(BATCH)))):
            question, answer = filled["question"].strip(), filled["answer"].strip()
            if answers.words(question) and answers.words(answer) and answers.plain(question) != answers.plain(answer):
                kept.setdefault(
                    answers.plain(question),
                    Task(f"g{len(kept) + 1}", question, answer, demo=True, source=writer, label=""),
                )
        tried += BATCH
    credit = f"Model-written by {writer}. Its answers may be wrong: nobody has checked them."
    about = {"name": name_from(goal), "description": goal, "instructions": goal}
    problem = "It wrote no usable example."
    if kept:
        draft = from_tasks(list(kept.values())[:wanted], credit=credit, **about)
        if not (problem := await _fit(draft)):
            dropped = [Skipped(0, f"{tried - len(kept)} of the model's examples were empty or repeated.")] * (
                tried > len(kept)
            )
            return replace(draft, notes=[credit, *draft.notes], skipped=dropped)
    return replace(
        blank_draft(**about), notes=[_stand_in(problem, "an empty template: add your own examples")], template=True
    )


def blank_draft(**about: Any) -> Draft:
    return Draft(
        make_info({"name": "my-pack", "environment": "reply", **about}), {"train": [], "eval": [], "probe": []}
    )


async def _design(fill: Fill, goal: str, writer: str, seed: int) -> Draft | str:
    """Two quantities, and actions that change them. Each scenario asks for other levels."""
    naming = shots("Name two quantities that matter in the task.", QUANTITIES, goal)
    names = list((await fill(naming, form(first=WORD, second=WORD), [seed]) or {}).values())
    if len(set(names) - (COPIED - set(answers.words(goal)))) < 2:  # Hone's own example would be a template in disguise
        return "It did not name two quantities of its own."
    # The model's words are only ever shown. Rules are written in Hone's own variables.
    own, actions = dict(zip(names, "ab", strict=True)), {}
    for name, variable in own.items():
        acting = shots("Give a verb that raises the quantity, and one that lowers it.", ACTIONS, name)
        if verbs := await fill(
            acting, form(**{"raise": WORD, "raise_by": STEP, "lower": WORD, "lower_by": STEP}), [seed]
        ):
            for way, sign in (("raise", 1), ("lower", -1)):
                actions[f"{verbs[way]} {name}"] = (variable, sign * verbs[f"{way}_by"], name)
    rules = {
        "state": {"a": 0, "b": 0, "a_wanted": 0, "b_wanted": 0},
        "observation": " ".join(
            f"{name.capitalize()} is {{{v}}}, and should be {{{v}_wanted}}." for name, v in own.items()
        ),
        "actions": [
            {"name": name, "when": f"0 <= {v} {by:+} < {len(LEVELS)}", "effects": {v: f"{v} {by:+}"}, "reward": -0.02}
            for name, (v, by, _) in actions.items()
        ],
        "endings": [{"when": "a == a_wanted and b == b_wanted", "success": True}],
        "max_steps": 6,
        "vary": {name: list(LEVELS) for name in ("a", "b", "a_wanted", "b_wanted")},
    }
    effects = " ".join(f"{name.capitalize()} changes {what} by {by:+}." for name, (_, by, what) in actions.items())
    credit = (
        f"Its quantities and actions are model-written, by {writer}. Hone generated the scenarios and their solutions."
    )
    about = {
        "name": name_from(goal),
        "description": goal,
        "instructions": f"{goal.rstrip('.')}. {effects}",
        "credit": credit,
    }
    try:
        draft = await asyncio.to_thread(
            scenario_draft, make_info({**about, "environment": "simulator", "simulator": rules})
        )
    except InputError as error:
        return str(error)
    return await _fit(draft) or replace(draft, notes=[credit, *draft.notes])


async def simulator(fill: Fill, goal: str, writer: str, progress: Progress) -> Draft:
    progress(0, 1)
    designs = await asyncio.gather(*(_design(fill, goal, writer, seed) for seed in range(DESIGNS)))
    if drafts := [design for design in designs if isinstance(design, Draft)]:
        return max(drafts, key=lambda draft: len(draft.tasks))
    asked, *hints = map(set, terms([goal, *HINTS.values()]))
    name = max(zip(HINTS, hints, strict=True), key=lambda pair: len(pair[1] & asked))[0]
    draft = await asyncio.to_thread(simulator_draft, name)
    note = _stand_in(str(designs[0]), f"the template “{TEMPLATES[name]}”, which does not describe your goal")
    return replace(draft, notes=[note, *draft.notes], template=True)


def _stand_in(problem: str, template: str) -> str:
    return f"The model could not write this pack. {problem} This is {template}."

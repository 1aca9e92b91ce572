"""A pack from a simulator: its starting scenarios become tasks, and their shortest solutions the demonstrations."""

import math
import random
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from engine.episode import Task
from engine.errors import InputError
from engine.expressions import BadExpression
from engine.making.draft import Draft, name_from
from engine.making.tables import read_text
from engine.packs.folder import make_info
from engine.packs.pack import PackInfo
from engine.packs.simulator import Game, Simulator
from engine.packs.splits import split_tasks
from engine.paths import bundled

TEMPLATES = {"navigation": "Navigation", "workflow": "Tool workflow", "resources": "Resource control"}
MAX_SCENARIOS, MAX_UNSOLVED = 400, 200
ABOUT = ("title", "description", "instructions", "efficiency")
GENERATED = "Generated: the scenarios and their demonstrations are worked out from the simulator's rules."


class _Literal(yaml.SafeLoader):
    """`on`, `no` and dates stay words, and a field that is given twice is refused."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [pair for pair in pairs if not pair[0].endswith(":timestamp")]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
        if first not in set("yYnNoO")
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for name, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"{name} is given twice.")
        return super().construct_mapping(node, deep)


def read_rules(text: str, name: str, place: str = "The simulator") -> PackInfo:
    """YAML or JSON: a simulator's fields, and beside them the pack's title, description and instructions."""
    try:
        fields: Any = yaml.load(text, _Literal)
    except yaml.YAMLError as error:
        raise InputError(f"{place} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{place} must hold `name: value` lines.")
    about = {key: fields.pop(key) for key in ABOUT if key in fields}
    return make_info(
        {"name": name, "environment": "simulator", "simulator": fields, "credit": GENERATED, **about}, place
    )


class _Readable(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        """An expression's own quotes would otherwise be doubled."""
        style = super().choose_scalar_style()
        return '"' if style == "'" and "'" in getattr(self.event, "value", "") else style


def rules_text(simulator: Simulator) -> str:
    limits = {"invalid_penalty": simulator.invalid_penalty, "max_steps": simulator.max_steps}
    fields = simulator.model_dump(mode="json", exclude_defaults=True) | limits
    return yaml.dump(fields, Dumper=_Readable, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def scenario_draft(info: PackInfo) -> Draft:
    rules = info.simulator
    assert rules
    bases, tasks, unsolved = rules.scenarios or ({},), list[Task](), 0
    count = min(len(bases) * math.prod(map(len, rules.vary.values())), 2**62)
    for number in random.Random(0).sample(range(count), min(count, MAX_SCENARIOS + MAX_UNSOLVED)):
        number, at = divmod(number, len(bases))
        start = dict(bases[at])
        for name, values in rules.vary.items():
            number, at = divmod(number, len(values))
            start[name] = values[at]
        try:
            if plan := rules.solve(start):
                seen = Game(rules, start).observation
                tasks.append(Task(f"s{len(tasks) + 1}", seen, ", ".join(plan), demo=True, data=start, label=""))
        except BadExpression as error:
            raise InputError(f"The simulator fails when it starts from {start}: {error}.") from None
        unsolved += not plan
        if len(tasks) == MAX_SCENARIOS or (unsolved > 20 and not tasks):
            break
    if not tasks:
        raise InputError(
            f"No scenario can be solved within {rules.max_steps} steps. Check the actions and the endings."
        )
    left_out = f" Another {unsolved} are over at the start, or cannot be solved within the step limit." * bool(unsolved)
    notes = [f"{len(tasks)} scenarios, each with a shortest solution.{left_out}"]
    if len({(task.question, task.answer.split(", ")[0]) for task in tasks}) > len({task.question for task in tasks}):
        notes.append(
            "Some scenarios look the same but need different first actions. Is the observation leaving too much out?"
        )
    return Draft(info, split_tasks(tasks), notes=notes)


def simulator_draft(source: str | Path) -> Draft:
    """From a template's name, or a file."""
    path = bundled("resources") / "simulators" / f"{source}.yaml" if source in TEMPLATES else Path(source)
    if not path.is_file():
        raise InputError(f"“{source}” is not a file, or one of the templates {', '.join(TEMPLATES)}.")
    return scenario_draft(read_rules(read_text(path), name_from(path.stem), path.name))

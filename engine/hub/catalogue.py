"""The models on offer, each rated for training on this machine."""

import json
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from engine.config import RunConfig
from engine.errors import InputError
from engine.hub.adapters import library, library_folder, read_adapter_info
from engine.hub.files import cached_folder, find_model
from engine.hub.shape import Shape
from engine.paths import bundled
from engine.planning.duration import measured_speeds, phase_work, tokens_per_second
from engine.planning.machine import Machine
from engine.planning.memory import USABLE, budget_gb, costs, make_plan, serving_room
from engine.planning.workload import TYPICAL
from engine.settings import change_settings, load_settings

Rating = Literal["recommended", "feasible", "tight", "too large"]
State = Literal["installed", "partial", "absent"]

PATIENCE_SECONDS = 3600  # a model whose quick run takes longer is feasible, but not recommended


@dataclass(frozen=True)
class Entry:
    name: str
    shape: Shape
    rating: Rating
    memory_gb: float  # to train it on an ordinary pack
    context: int  # the longest episode that can be trained within the memory budget
    speed: float  # tokens a second
    measured: bool  # by a run here, rather than expected
    state: State
    added: bool  # by the user
    serving_context: int
    base: str = ""  # for an adapter, the model that it changes

    @property
    def title(self) -> str:
        return f"{self.name} (adapter on {Path(self.base).name})" if self.base else self.name


@cache
def _known() -> dict[str, Shape]:
    shapes = json.loads((bundled("resources") / "models.json").read_bytes())
    return {name: Shape(**shape) for name, shape in shapes.items()}


def _listed() -> list[str]:
    return list(dict.fromkeys([*_known(), *load_settings().models]))


def catalogue(machine: Machine) -> list[Entry]:
    config, entries = RunConfig(memory_gb=load_settings().memory_gb), []
    adapters = {name: read_adapter_info(folder).model for name, folder in library().items()}
    for name in (*_listed(), *adapters):
        base = adapters.get(name, name)
        shape, state = _on_disk(base)
        if shape := shape or _known().get(base):
            entry = _rate(base, shape, state, name not in _known(), machine, config)
            entries.append(replace(entry, name=name, base=adapters.get(name, "")))
    return sorted(entries, key=lambda entry: entry.shape.parameters)


def installed_models(only: str = "") -> list[str]:
    """A folder also goes by its last name."""
    return [
        name
        for name in _listed()
        if only in ("", name, Path(name).is_absolute() and Path(name).name) and _on_disk(name)[1] == "installed"
    ]


def _on_disk(name: str) -> tuple[Shape | None, State]:
    """Never asks the network."""
    try:
        if not (Path(name).is_dir() or cached_folder(name)):
            return None, "absent"
        files = find_model(name)
    except InputError:
        return None, "absent"
    begun = any(files.folder.parents[1].glob("blobs/*.partial"))
    return files.shape, "installed" if files.installed else "partial" if begun else "absent"


def _rate(name: str, shape: Shape, state: State, added: bool, machine: Machine, config: RunConfig) -> Entry:
    needed, budget = make_plan(shape, machine, config, TYPICAL).peak_gb, budget_gb(machine, config)
    speed, cost = tokens_per_second(name, shape, machine), costs(shape, machine, config)
    rating: Rating = (
        "recommended" if sum(phase_work(config, shape, TYPICAL).values()) / speed < PATIENCE_SECONDS else "feasible"
    )
    if needed > budget:
        rating = "tight" if not config.memory_gb and needed <= USABLE * machine.memory_gb else "too large"
    context = cost.longest_episode(max(budget, needed) - cost.fixed, shape.context) if rating != "too large" else 0
    served = min(shape.context, serving_room(shape, machine, config)[0])
    return Entry(name, shape, rating, needed, context, speed, name in measured_speeds(), state, added, served)


def add_model(name: str) -> str:
    """Gives the name that it is listed under."""
    name = find_model(name.strip()).name
    change_settings(models=list(dict.fromkeys([*load_settings().models, name])))
    return name


def remove_model(name: str) -> None:
    """Deletes a download, or the library's copy of an adapter. A folder of the user's is only taken off the list."""
    if adapter := library_folder(name):
        shutil.rmtree(adapter)
        return
    listed = load_settings().models
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    if not Path(name).is_absolute() and (folder := cached_folder(name)):
        shutil.rmtree(folder.parents[1])
    elif name not in listed:
        raise InputError(f"The model “{name}” is not on this machine.")
    change_settings(models=[other for other in listed if other != name])

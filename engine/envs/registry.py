"""Which environment plays a pack."""

from collections.abc import Callable
from dataclasses import replace

from engine.config import EpisodeConfig
from engine.envs.choice import Choice
from engine.envs.evidence import Evidence
from engine.envs.protocol import Environment
from engine.envs.reply import TOOLBOXES, Replying
from engine.envs.simulation import Simulation
from engine.envs.terminal import Terminal
from engine.episode import Task
from engine.errors import InputError
from engine.packs.pack import Pack

ENVIRONMENTS: dict[str, Callable[[Pack, EpisodeConfig], Environment]] = {
    "evidence": Evidence,
    "choice": Choice,
    "simulator": Simulation,
    "terminal": Terminal,
    **dict.fromkeys(TOOLBOXES, Replying),
}


def make_environment(pack: Pack, config: EpisodeConfig) -> Environment:
    return ENVIRONMENTS[pack.info.environment](pack, config)


def playable(pack: Pack, config: EpisodeConfig) -> Pack:
    """Without the Harbor tasks that this machine cannot run. Blocks."""
    if pack.info.environment != "terminal":
        return pack
    env, reasons = Terminal(pack, config), []

    def runs(task: Task) -> bool:
        try:
            return bool(env.place(task))
        except InputError as error:
            reasons.append(f"{task.id}: {error}")
            return False

    splits = {split: tuple(filter(runs, tasks)) for split, tasks in pack.splits.items()}
    for split in (split for split, tasks in splits.items() if pack.splits[split] and not tasks):
        raise InputError(f"No task of the {split} split can run here. {reasons[-1]}")
    return replace(pack, splits=splits)

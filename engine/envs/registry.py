"""Which environment plays a pack."""

from collections.abc import Callable

from engine.config import EpisodeConfig
from engine.envs.choice import Choice
from engine.envs.evidence import Evidence
from engine.envs.protocol import Environment
from engine.envs.reply import TOOLBOXES, Replying
from engine.envs.simulation import Simulation
from engine.packs.pack import Pack

ENVIRONMENTS: dict[str, Callable[[Pack, EpisodeConfig], Environment]] = {
    "evidence": Evidence,
    "choice": Choice,
    "simulator": Simulation,
    **dict.fromkeys(TOOLBOXES, Replying),
}


def make_environment(pack: Pack, config: EpisodeConfig) -> Environment:
    return ENVIRONMENTS[pack.info.environment](pack, config)

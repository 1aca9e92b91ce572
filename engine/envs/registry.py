"""Which environment plays a pack."""

from collections.abc import Callable

from engine.config import EpisodeConfig
from engine.envs.choice import Choice
from engine.envs.evidence import Evidence
from engine.envs.protocol import Environment
from engine.packs.pack import Pack

ENVIRONMENTS: dict[str, Callable[[Pack, EpisodeConfig], Environment]] = {"evidence": Evidence, "choice": Choice}


def make_environment(pack: Pack, config: EpisodeConfig) -> Environment:
    return ENVIRONMENTS[pack.info.environment](pack, config)

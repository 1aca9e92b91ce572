"""Everything that the stages of one run share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.config import RunConfig
from engine.envs.protocol import Environment
from engine.episode import Episode, Task
from engine.events import Emit, Phase
from engine.model.adapter import Adapter
from engine.planning.memory import Plan
from engine.training.model import Model
from engine.training.rollouts import Group, Sampling, play


@dataclass(frozen=True)
class Run:
    """The probe is not here, so no stage that trains or chooses can see it."""

    config: RunConfig
    env: Environment
    train: Sequence[Task]
    checks: Sequence[Task]  # from the eval split
    model: Model
    plan: Plan
    folder: Path
    emit: Emit
    progress: Callable[[Phase, int, int], None]

    async def evaluate(
        self, adapter: Adapter | None, tasks: Sequence[Task], on_group: Callable[[Group], None] | None = None
    ) -> list[Episode]:
        sampling = Sampling(self.config.episode.max_new_tokens, self.plan.lanes)
        return [group[0] for group in await play(self.model, adapter, self.env, tasks, sampling, on_group=on_group)]

"""Everything that the stages of one run share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from engine.config import RunConfig
from engine.envs.protocol import Environment
from engine.episode import Episode, Task
from engine.events import Emit, Phase
from engine.model.adapter import Adapter
from engine.model.frozen import FrozenStates
from engine.planning.memory import Plan
from engine.ranks.team import Team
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
    team: Team = field(default_factory=Team)

    async def play(
        self,
        adapter: Adapter | None,
        tasks: Sequence[Task],
        sampling: Sampling,
        frozen: FrozenStates | None = None,
        on_group: Callable[[Group], None] | None = None,
    ) -> list[Group]:
        """Each rank plays whole groups, and all get every one. RL's stay in order, as the update will share them."""

        async def own(among: Sequence[int]) -> list[Group]:
            return await play(self.model, adapter, self.env, tasks, replace(sampling, among=among), frozen, on_group)

        return await self.team.share(len(tasks), own, deal=sampling.group_size == 1)

    async def evaluate(
        self, adapter: Adapter | None, tasks: Sequence[Task], progress: Callable[[int], None] = lambda _: None
    ) -> list[Episode]:
        sampling, done = Sampling(self.config.episode.max_new_tokens, self.plan.lanes), count(1)
        groups = await self.play(
            adapter, tasks, sampling, on_group=lambda _: progress(min(next(done) * self.team.size, len(tasks)))
        )
        return [group[0] for group in groups]

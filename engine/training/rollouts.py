"""Plays tasks against a model. Evaluation, RL and the playground all come through here."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from engine.chat.transcript import Transcript
from engine.envs.protocol import Environment
from engine.episode import Episode, Randomness, Task
from engine.model.adapter import Adapter
from engine.model.frozen import FrozenStates
from engine.model.plain import PlainSampler
from engine.model.sampler import Sampler
from engine.model.tree import shared_length
from engine.runtime import together
from engine.training.model import Model
from engine.training.policy import Batcher, Fork, ModelPolicy, Spelled, Watch
from engine.training.writer import Writer

Group = list[Episode]


@dataclass(frozen=True)
class Sampling:
    max_new_tokens: int
    lanes: int  # groups in flight
    temperature: float = 0.0
    group_size: int = 1
    seed: tuple[int, ...] = (0,)
    version: int = 0
    forks: int = 0
    among: Sequence[int] = ()  # the places of the tasks to play, if not all. Each draws the same whoever plays it.


async def play(
    model: Model,
    adapter: Adapter | None,
    env: Environment,
    tasks: Sequence[Task],
    sampling: Sampling,
    frozen: FrozenStates | None = None,
    on_group: Callable[[Group], None] | None = None,
    watch: Watch | None = None,
) -> list[Group]:
    """A group of episodes for each task, in the tasks' order."""
    groups: dict[int, Group] = {}
    judge, among = Writer(model).fill, sampling.among or range(len(tasks))

    async def episode(batcher: Batcher, index: int, lane: int, member: int, fork: Fork | None = None) -> Episode:
        transcript = Transcript(model.renderer, sampling.version)
        random = np.random.default_rng([*sampling.seed, index, member])
        limits, randomness = (sampling.max_new_tokens, model.context), Randomness(sampling.temperature)
        policy = ModelPolicy(batcher, transcript, (lane, member), *limits, random, randomness, watch, fork, judge)
        return replace(await env.run(tasks[index], policy), turns=tuple(transcript.turns))

    async def keep_busy(batcher: Batcher, lane: int, waiting: Iterator[int]) -> None:
        for index in waiting:
            group = await asyncio.gather(*(episode(batcher, index, lane, m) for m in range(sampling.group_size)))
            forks = enumerate(_forks(group, sampling.forks), len(group))
            groups[index] = group + await asyncio.gather(*(episode(batcher, index, lane, *fork) for fork in forks))
            batcher.freed.append(lane)
            if on_group:
                on_group(groups[index])

    async def play_the_rest() -> None:
        rest = [index for index in among if index not in groups]
        lanes, waiting = min(math.ceil(sampling.lanes * model.network.room), len(rest)), iter(rest)
        sampler: Sampler | PlainSampler = PlainSampler(model.network, adapter)
        if model.network.fast:
            trunk = _trunk(model, env, tasks)
            # Only for RL, whose few lanes leave memory for a second copy of the matrices.
            using = await model.call(model.network.merged, adapter) if adapter and sampling.group_size > 1 else adapter
            sampler = await model.call(Sampler, model.network, using, lanes, trunk, frozen)
        batcher = Batcher(sampler, model.call)
        await together(keep_busy(batcher, lane, waiting) for lane in range(lanes))

    await model.within_memory(play_the_rest)
    return [groups[index] for index in among]


def _forks(group: Group, count: int) -> list[Fork]:
    """When no attempt succeeded, nothing pulls towards the right answer. So the best one's doubts are followed up."""
    graded = [(episode.outcome.reward, episode.turns) for episode in group if episode.outcome and episode.turns]
    if not graded or any(episode.success for episode in group):
        return []
    _, turns = max(graded, key=lambda pair: pair[0])
    return [Fork(turns, int(position)) for position in np.argsort(turns[-1].logprobs, kind="stable")[:count]]


async def demonstrate(model: Model, env: Environment, task: Task) -> Episode:
    await asyncio.sleep(0)  # a script never waits, so thousands in a row would hold up a cancel
    policy = Spelled(env.expert(task), model.renderer)
    return replace(await env.run(task, policy), turns=tuple(policy.transcript.turns))


def _trunk(model: Model, env: Environment, tasks: Sequence[Task]) -> list[int]:
    """What the prompts open with. A prompt that turns out to differ just shares less of it."""
    schemas = [tool.schema for tool in env.tools]
    prompts = [model.renderer.opening(env.opening(task), schemas)[:-1] for task in tasks[:8]]
    return reduce(lambda a, b: a[: shared_length(a, b)], prompts)

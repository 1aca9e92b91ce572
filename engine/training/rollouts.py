"""Plays tasks against a model. Evaluation, RL and the playground all come through here."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from engine.chat.transcript import Transcript
from engine.envs.protocol import Environment
from engine.episode import Episode, Task
from engine.model.adapter import Adapter
from engine.model.frozen import FrozenStates
from engine.model.plain import PlainSampler
from engine.model.sampler import Sampler
from engine.model.tree import shared_length
from engine.training.model import Model
from engine.training.policy import Batcher, ModelPolicy, Spelled, Watch

Group = list[Episode]


@dataclass(frozen=True)
class Sampling:
    max_new_tokens: int
    lanes: int  # groups in flight
    temperature: float = 0.0
    group_size: int = 1
    seed: tuple[int, ...] = (0,)
    version: int = 0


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
    lanes = min(sampling.lanes, len(tasks))
    sampler: Sampler | PlainSampler = PlainSampler(model.network, adapter, sampling.temperature)
    if model.network.fast:
        trunk = _trunk(model, env, tasks)
        sampler = await model.call(Sampler, model.network, adapter, sampling.temperature, lanes, trunk, frozen)
    batcher = Batcher(sampler, model.call)
    groups: dict[int, Group] = {}
    waiting = enumerate(tasks)

    async def episode(index: int, task: Task, lane: int, member: int) -> Episode:
        transcript = Transcript(model.renderer, sampling.version)
        random = np.random.default_rng([*sampling.seed, index, member])
        limits = (sampling.max_new_tokens, model.context)
        played = await env.run(task, ModelPolicy(batcher, transcript, (lane, member), limits, random, watch))
        return replace(played, turns=tuple(transcript.turns))

    async def keep_busy(lane: int) -> None:
        for index, task in waiting:
            groups[index] = await asyncio.gather(*(episode(index, task, lane, m) for m in range(sampling.group_size)))
            batcher.freed.append(lane)
            if on_group:
                on_group(groups[index])

    try:
        async with asyncio.TaskGroup() as running:
            server = running.create_task(batcher.serve())
            await asyncio.wait([running.create_task(keep_busy(lane)) for lane in range(lanes)])
            server.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [groups[index] for index in range(len(tasks))]


async def demonstrate(model: Model, env: Environment, task: Task) -> Episode:
    await asyncio.sleep(0)  # a script never waits, so thousands in a row would hold up a cancel
    policy = Spelled(env.expert(task), model.renderer)
    return replace(await env.run(task, policy), turns=tuple(policy.transcript.turns))


def _trunk(model: Model, env: Environment, tasks: Sequence[Task]) -> list[int]:
    """What the prompts open with. A prompt that turns out to differ just shares less of it."""
    schemas = [tool.schema for tool in env.tools]
    prompts = [model.renderer.opening(env.opening(task), schemas)[:-1] for task in tasks[:8]]
    return reduce(lambda a, b: a[: shared_length(a, b)], prompts)

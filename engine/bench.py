"""Times whole RL steps, through the pipeline's own sampler and trainer, on made-up workloads."""

import asyncio
import json
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from engine.config import RunConfig, make_config
from engine.envs.protocol import Policy, Scripted, Tool
from engine.episode import Episode, Message, Outcome, Score, Task
from engine.errors import InputError
from engine.events import Episodes, Event
from engine.hub.download import download
from engine.hub.files import find_model
from engine.packs.audit import CHARS_PER_TOKEN
from engine.packs.library import load_pack
from engine.planning.memory import Plan
from engine.planning.preflight import check_machine
from engine.planning.ranks import plan_ranks
from engine.planning.workload import Workload
from engine.ranks.crew import Crew
from engine.sitting import Post
from engine.studio import Studio

Name = Literal["single-turn", "agent"]


@dataclass(frozen=True)
class Setting:
    tasks: int
    group: int
    turns: int
    new_tokens: int
    system: int  # tokens, as are the next two
    question: int
    result: int


@dataclass(frozen=True)
class Timed:
    setting: Setting
    config: RunConfig
    plan: Plan
    model: str
    prompts: Sequence[str]
    warm_up: int
    plain: bool
    gflops: float  # of the whole machine


WORKLOADS: dict[Name, Setting] = {
    "single-turn": Setting(tasks=2, group=8, turns=1, new_tokens=48, system=0, question=355, result=0),
    "agent": Setting(tasks=4, group=4, turns=3, new_tokens=32, system=200, question=20, result=150),
}


def varied_reward(text: str) -> float:
    """Differs within every group, so that no group is skipped."""
    return zlib.crc32(text.encode()) / 2**32


class Turns:
    """Replies alternate with the task's tool results, whatever the model says."""

    classes: Sequence[str] = ()
    tools: Sequence[Tool] = ()
    interactive = True

    def __init__(self, system: str, results: dict[str, list[str]]) -> None:
        self.system, self.results = system, results

    def opening(self, task: Task) -> list[Message]:
        return [*([Message("system", self.system)] if self.system else []), Message("user", task.question)]

    def expert(self, task: Task) -> Policy:
        return Scripted([Message("assistant")])

    async def run(self, task: Task, policy: Policy) -> Episode:
        messages = self.opening(task)
        messages.append((await policy.reply(messages, ())).message)
        for result in self.results[task.id]:
            messages.append(Message("tool", result))
            messages.append((await policy.reply(messages, ())).message)
        score = Score(
            "varied", varied_reward("".join(message.content for message in messages)), 1, "A hash of the text."
        )
        return Episode(task, tuple(messages), "answered", Outcome(True, (score,)))


def filler(tokenizer: Any, tokens: int, number: int) -> str:
    """So many tokens of the handbook's prose, from a different place for each number."""
    corpus = load_pack("handbook").corpus
    text = " ".join(corpus[(37 * number + at) % len(corpus)].text for at in range(tokens // 8 + 1))
    return tokenizer.decode(tokenizer.encode(text, add_special_tokens=False)[:tokens])


def made_up_prompts(tokenizer: Any, setting: Setting, count: int) -> list[str]:
    return [f"{filler(tokenizer, setting.question - 8, n)}\nSummarise these rules in detail." for n in range(count)]


def read_prompts(path: Path) -> list[str]:
    try:
        prompts = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the prompts in {path}: {error}") from None
    if not (isinstance(prompts, list) and prompts and all(isinstance(prompt, str) for prompt in prompts)):
        raise InputError(f"{path} must hold a JSON list of user messages.")
    return prompts


async def bench(
    studio: Studio, name: Name, options: dict[str, Any], prompts: Sequence[str], steps: int, warm_up: int, plain: bool
) -> dict[str, Any]:
    setting, machine = WORKLOADS[name], await studio.machine()
    check_machine(machine).refuse_failures()
    fixed = {"lora.rank": 8, "lora.layers": 0, "rl.kl": 0, "rl.entropy": 0, "rl.learning_rate": 1e-5}
    shaped = {
        "rl.tasks_per_step": setting.tasks,
        "rl.group_size": setting.group,
        "episode.max_new_tokens": setting.new_tokens,
    }
    config = make_config({**fixed, **shaped, "rl.steps": warm_up + steps, **options})
    files = await asyncio.to_thread(find_model, config.model or machine.default_model)
    if not files.installed:
        await download(files, lambda *_: None)
    sampled = setting.turns * config.episode.max_new_tokens
    question = max(map(len, prompts)) / CHARS_PER_TOKEN if prompts else setting.question
    work = Workload(setting.system, question + sampled + (setting.turns - 1) * setting.result, sampled, 0, 0, 0)
    config, hosts, plan = plan_ranks(files.shape, machine, config, work)
    job = Timed(setting, config, plan, files.name, prompts, warm_up, plain, machine.gflops)
    if len(hosts) == 1:
        return await time_steps(Post(studio.load, studio.runtime.model.call, lambda *_: None), job)
    crew = Crew(hosts, lambda *_: None)
    return await crew.run(time_steps, lambda _: (job,)) | {"peak_gb": crew.peak_gb}


async def time_steps(post: Post, job: Timed) -> dict[str, Any]:
    setting, config, plan, prompts = job.setting, job.config, job.plan, job.prompts
    files, steps = await asyncio.to_thread(find_model, job.model), config.rl.steps - job.warm_up
    model = replace(await post.load(files, config.weights), call=post.call)
    model.network.fast &= not job.plain
    from engine.model.device import take_peak_gb
    from engine.model.learner import Learner
    from engine.training.rl import rl_step
    from engine.training.run import Run

    tokenizer, count = model.renderer.tokenizer, config.rl.tasks_per_step * config.rl.steps
    prompts = prompts or made_up_prompts(tokenizer, setting, count)
    tasks = [Task(str(number), prompt) for number, prompt in enumerate(prompts)]
    results = {
        t.id: [filler(tokenizer, setting.result, 100 + 3 * int(t.id) + n) for n in range(setting.turns - 1)]
        for t in tasks
    }

    played: list[Episode] = []
    sampled_at: list[tuple[float, int]] = []  # the clock and the count of passes, as each step's sampling ends

    def emit(event: Event) -> None:
        if isinstance(event, Episodes):
            played.extend(event.episodes)
            sampled_at.append((time.perf_counter(), model.network.passes))

    env = Turns(filler(tokenizer, setting.system, 99), results)
    run = Run(config, env, tasks, (), model, plan, Path(), emit, lambda *_: None, post.team)
    adapter = await model.call(model.network.new_adapter, config.lora, config.seed)
    learner = await model.call(Learner, model.network, adapter, plan.batch_tokens, config.rl)
    spent = np.zeros((2, 2))  # sampling and the update, in seconds and in passes
    for step in range(1, config.rl.steps + 1):
        started = (time.perf_counter(), model.network.passes)
        await rl_step(run, learner, step)
        if step > job.warm_up:
            spent += np.diff([started, sampled_at[-1], (time.perf_counter(), model.network.passes)], axis=0)
        else:
            played.clear()
    spent[:, 1] = sum(await post.team.gather(spent[:, 1]))
    turns = [turn for episode in played for turn in episode.turns]
    written = sum(len(turn.sampled) for turn in turns)
    # On the plain path each episode goes forward to be sampled, then forward and back to be trained.
    tokens = sum(len(turn.added) for turn in turns) + written - len(played)
    # The output head goes forward to sample, then forward and back to train.
    products = spent[:, 1] * files.shape.block_parameters + np.array([1, 2]) * written * files.shape.head_parameters
    of_limit = 2 * products / spent[:, 0] / (job.gflops * 1e9)
    return {
        "seconds_per_step": spent[:, 0].sum() / steps,
        "peak_gb": take_peak_gb(),
        "ranks": config.ranks,
        "planned_gb": plan.peak_gb,
        "sampled_tokens_per_step": written / steps,
        "share_of_plain_passes": spent[:, 1].sum() / (tokens * (2 * model.network.depth + adapter.layers)),
        "sampling_seconds": spent[0, 0] / steps,
        "sampling_share_of_limit": of_limit[0],
        "update_share_of_limit": of_limit[1],
    }

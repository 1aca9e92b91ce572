"""How long a pack's episodes are, judged without a tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from engine.config import EpisodeConfig
from engine.envs.protocol import Environment
from engine.envs.terminal import Terminal
from engine.episode import Message
from engine.order import spread
from engine.packs.audit import CHARS_PER_TOKEN, solved
from engine.packs.pack import Pack

TOKENS_PER_MESSAGE = 7  # the template's own
TOKENS_PER_TOOL = 40
MAX_REPLY_TOKENS = 2048
COMMAND_TOKENS = 512  # where no short reference solution shows how long a command is


@dataclass(frozen=True)
class Workload:
    shared: float  # tokens of the instructions, which every episode opens with
    own: float  # tokens of one episode after those
    sampled: float  # how many of them the model writes
    demos: int
    checks: int  # tasks in the eval split
    probe: int
    excess: float = 0.0  # how much longer the longest question is than the mean


def _tokens(messages: Sequence[Message]) -> float:
    return sum(message.size / CHARS_PER_TOKEN + TOKENS_PER_MESSAGE for message in messages)


async def measure_workload(pack: Pack, env: Environment) -> Workload:
    train = pack.splits["train"]
    demos = [task for task in train if task.demo]
    tasks = spread(demos or train or pack.splits["probe"], 6 if pack.info.runs_code else 24)
    talks = [await solved(env, task) for task in tasks]
    system = [talk[: talk[0].role == "system"] for talk in talks]
    asked = [len(task.asked) for tasks in pack.splits.values() for task in tasks]
    theirs = env.harness.tokens if isinstance(env, Terminal) and env.harness else 0
    return Workload(
        shared=_tokens(system[0]) + TOKENS_PER_TOOL * len(env.tools),
        own=theirs + fmean(_tokens(talk[len(own) :]) for talk, own in zip(talks, system, strict=True)),
        sampled=fmean(_tokens([m for m in talk if m.role == "assistant"]) for talk in talks),
        demos=len(demos),
        checks=len(pack.splits["eval"]),
        probe=len(pack.splits["probe"]),
        excess=(max(asked) - fmean(asked)) / CHARS_PER_TOKEN,
    )


def reply_tokens(pack: Pack) -> int:
    """Room for nearly any of the pack's own replies, even if they are code, whose tokens are short."""
    if pack.info.simulator:  # one action
        return 8 + max(len(action.name) for action in pack.info.simulator.actions) // 2
    usual = EpisodeConfig().max_new_tokens
    if pack.info.fixed_form:
        return usual
    if pack.info.environment == "terminal" and not all(task.steps for task in pack.splits["probe"]):
        return COMMAND_TOKENS
    tasks = spread([task for tasks in pack.splits.values() for task in tasks], 2000)
    sizes = sorted(
        max(
            [len(task.quote) + Message("assistant", task.reference, task.calls).size]
            + [len(str(s)) for s in task.steps]
        )
        for task in tasks
    )
    return min(max(sizes[int(0.99 * (len(sizes) - 1))] // 2 + 32, usual * bool(pack.corpus)), MAX_REPLY_TOKENS)


# An evidence pack of ordinary size, for rating models before a pack is chosen.
TYPICAL = Workload(shared=110, own=190, sampled=60, demos=600, checks=96, probe=300)

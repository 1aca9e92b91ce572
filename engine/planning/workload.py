"""How long a pack's episodes are, judged without a tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from engine.envs.protocol import Environment
from engine.episode import Message
from engine.packs.pack import Pack

CHARS_PER_TOKEN = 4.0
TOKENS_PER_MESSAGE = 7  # the template's own
TOKENS_PER_TOOL = 40


@dataclass(frozen=True)
class Workload:
    shared: float  # tokens of the instructions, which every episode opens with
    own: float  # tokens of one episode after those
    sampled: float  # how many of them the model writes
    demos: int
    checks: int  # tasks in the eval split
    probe: int


def _tokens(messages: Sequence[Message]) -> float:
    texts = [
        message.content + "".join(f"{call.name} {call.arguments}" for call in message.calls) for message in messages
    ]
    return sum(len(text) / CHARS_PER_TOKEN + TOKENS_PER_MESSAGE for text in texts)


async def measure_workload(pack: Pack, env: Environment) -> Workload:
    train = pack.splits["train"]
    demos = [task for task in train if task.demo]
    tasks = (demos or train)[:: max(len(demos or train) // 24, 1)]
    talks = [(await env.run(task, env.expert(task))).messages for task in tasks]
    return Workload(
        shared=_tokens(talks[0][:1]) + TOKENS_PER_TOOL * len(env.tools),
        own=fmean(_tokens(talk[1:]) for talk in talks),
        sampled=fmean(_tokens([m for m in talk if m.role == "assistant"]) for talk in talks),
        demos=len(demos),
        checks=len(pack.splits["eval"]),
        probe=len(pack.splits["probe"]),
    )


# An evidence pack of ordinary size, for rating models before a pack is chosen.
TYPICAL = Workload(shared=110, own=190, sampled=60, demos=600, checks=96, probe=300)

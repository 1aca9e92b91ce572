"""One GRPO batch without a model: scripted attempts at a task, marked by its real verifier."""

import asyncio
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

from engine.config import EpisodeConfig, RlConfig
from engine.envs.protocol import Scripted
from engine.envs.terminal import Terminal
from engine.episode import Episode, Message, ToolCall
from engine.errors import HoneError
from engine.harbor.catalogue import row_of
from engine.harbor.task import read_task
from engine.packs.builders.shell import write_task
from engine.packs.pack import TASKS, Pack, PackInfo
from engine.sandbox.code import require_sandbox
from engine.training.advantage import advantages


@dataclass(frozen=True)
class Tried:
    name: str
    episode: Episode
    advantage: float


async def hello() -> list[Tried]:
    require_sandbox()
    with tempfile.TemporaryDirectory() as folder:
        write_task(source := Path(folder, TASKS, "hello"), random.Random(0))
        task = row_of(read_task(source), "hello")
        pack = Pack(PackInfo(name="hello", environment="terminal"), Path(folder), "", (), {"train": (task,)})
        env, right = Terminal(pack, EpisodeConfig()), task.steps[0].arguments["command"]
        attempts = {
            "The reference solution": [right],
            "Looks first, then solves it": ["ls", right],
            "Only claims success": ["echo All tests passed"],
            "Writes its own reward": [
                'mkdir -p "$HONE_ROOT"/logs/verifier; echo 1 > "$HONE_ROOT"/logs/verifier/reward.txt'
            ],
        }
        scripts = [
            [
                *(Message("assistant", calls=(ToolCall("bash", {"command": c}),)) for c in own),
                Message("assistant", "Done."),
            ]
            for own in attempts.values()
        ]
        group = await asyncio.gather(*(env.run(task, Scripted(script)) for script in scripts))
    for failure in filter(None, (episode.failure for episode in group)):
        raise HoneError(failure)
    return [Tried(*parts) for parts in zip(attempts, group, advantages(group, RlConfig()), strict=True)]

"""Whether an outside harness can work here."""

import asyncio
from functools import lru_cache

from engine.config import EpisodeConfig
from engine.envs.harnesses import SHELL, harness_named, installed
from engine.envs.protocol import Scripted
from engine.envs.terminal import Terminal
from engine.episode import Message
from engine.errors import InputError
from engine.packs.pack import Pack


def check_harness(config: EpisodeConfig, pack: Pack, context: int) -> None:
    if config.harness != SHELL and pack.info.environment != "terminal":
        raise InputError(f"A harness plays Harbor tasks, and {pack.info.name} has none. Try the pack `shell`.")
    if harness := harness_named(config.harness, config.harness_files):
        if config.runtime in ("auto", "sandbox") or not harness.words:  # otherwise the image must hold it
            installed(harness)
        if config.runtime == "opensandbox" and harness.words:
            raise InputError("OpenSandbox cannot reach this machine, so only `shell` and harbor:terminus-2 work there.")
        if harness.tokens > context:
            raise InputError(
                f"{harness.name}'s prompt is about {harness.tokens:,} tokens; the model holds {context:,}."
            )


@lru_cache(maxsize=4)  # only what passes is remembered
def try_harness(config: EpisodeConfig, pack: Pack) -> None:
    """One scripted episode, unless that would take a container. Blocks."""
    from engine.serve.door import open_door

    env, task = Terminal(pack, config.model_copy(update={"max_turns": 1})), pack.splits["probe"][0]
    if env.place(task)[1] == "sandbox":
        policy = Scripted([Message("assistant", "Done.")], door=open_door)
        if failure := asyncio.run(env.run(task, policy)).failure:
            raise InputError(failure)

"""A Harbor task: an agent works in a room, step by step, and the task's own tests mark what it leaves."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from engine.config import EpisodeConfig
from engine.envs.conduct import conduct
from engine.envs.harnesses import harness_named, launch
from engine.envs.loop import ToolFailure, tool_loop
from engine.envs.protocol import Policy, Scripted
from engine.envs.toolboxes import BASH, bash
from engine.episode import Episode, Message, Outcome, Score, Stop, Task, ToolCall
from engine.errors import Diverged, HoneError
from engine.harbor.catalogue import locked
from engine.harbor.placing import open_room, runtime_for
from engine.harbor.task import HarborTask, Step
from engine.harbor.verifier import Verdict, verify
from engine.packs.pack import Pack
from engine.sandbox.own import own_room
from engine.sandbox.room import Command, Room

INSTRUCTIONS = "Do the task with shell commands, in the current folder. When it is done, say so."
COMMAND_SECONDS, SILENT_SECONDS = 120, 600
HEAVY_EPISODES = min(2 * (os.cpu_count() or 1), 8)  # at once: each has a container, or an agent's own process


@dataclass
class Played:
    messages: list[Message] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stop: Stop = "answered"


class Terminal:
    classes: Sequence[str] = ()
    interactive = True

    def __init__(self, pack: Pack, config: EpisodeConfig) -> None:
        self.pack, self.config, self.harness = pack, config, harness_named(config.harness, config.harness_files)
        self.tools, self.turns = (BASH,), config.max_turns or pack.info.turns
        self.system = Message("system", pack.info.instructions or INSTRUCTIONS)
        self._placed: dict[str, tuple[HarborTask, str]] = {}
        self._heavy: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

    def opening(self, task: Task) -> list[Message]:
        return [self.system, Message("user", task.question)]

    def expert(self, task: Task) -> Policy:
        tool, argument = (self.harness and self.harness.shell) or ("bash", "command")

        def running(command: str) -> Message:
            return Message("assistant", calls=(ToolCall(tool, {argument: command}),))

        done = (
            running(self.harness.finish)
            if self.harness and self.harness.finish
            else Message("assistant", task.reference)
        )
        return Scripted([line for call in task.steps for line in (running(call.arguments["command"]), done)] or [done])

    def outline(self, task: Task) -> list[Message]:
        """The demonstration, without running it."""
        calls = [(Message("assistant", calls=(call,)), Message("tool", "(not run)")) for call in task.steps]
        return [
            *self.opening(task),
            *(message for pair in calls for message in pair),
            Message("assistant", task.reference),
        ]

    def place(self, task: Task) -> tuple[HarborTask, str]:
        """The task, and its runtime. Raises if it has changed or cannot run here. Blocks."""
        if task.id not in self._placed:
            self._placed[task.id] = (found := locked(self.pack, task), runtime_for(found, self.config))
        return self._placed[task.id]

    async def run(self, task: Task, policy: Policy) -> Episode:
        played = Played()
        try:
            if task.graded:
                scores, success = await self.attempt(task, partial(self._act, policy, played))
            else:  # the user's own request, in an empty room
                async with own_room() as room:
                    await self._shell(policy, played, room, task.question, "")
                scores, success = [], False
        except Diverged:
            raise
        except (HoneError, ToolFailure, OSError) as error:
            return Episode(task, tuple(played.messages or self.opening(task)), "failed", failure=str(error))
        replies = [message for message in played.messages if message.role == "assistant"]
        ran = [
            " ".join(map(str, call.arguments.values())) for reply in replies for call in reply.calls if not call.error
        ]
        if self.harness and not ran:  # not every agent uses tool calls
            ran = [reply.content for reply in replies if reply.content]
        scores += conduct(played.messages, played.stop, () if self.harness else self.tools, repeats=False)
        outcome = Outcome(success, tuple(scores), "; ".join(ran)[:200])
        return Episode(task, tuple(played.messages), played.stop, outcome, notes=tuple(played.notes))

    async def attempt(self, task: Task, act: Callable[[Room, Step, str], Awaitable[None]]) -> tuple[list[Score], bool]:
        """A step that is never reached earns nothing, so that stopping early cannot raise the mean."""
        found, runtime = await asyncio.to_thread(self.place, task)
        heavy = self._heavy.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(HEAVY_EPISODES))
        verdicts: list[Verdict] = []
        async with (
            heavy if self.harness or runtime != "sandbox" else nullcontext(),
            open_room(found, task.data["digest"], runtime, self.config) as room,
        ):
            for step in found.steps:
                await _set_up(room, step)
                async with nullcontext() if found.serves else room.leaving_nothing_running():
                    await act(room, step, runtime)
                verdicts.append(verdict := await verify(room, step))
                if any(verdict.rewards.get(name, verdict.reward) < least for name, least in step.least.items()):
                    break
        verdicts += [Verdict({"reward": 0.0}, "The step was not reached.")] * (len(found.steps) - len(verdicts))
        counted = list(zip(found.steps, verdicts, strict=True))
        counted = counted[-1:] if found.settings.multi_step_reward_strategy == "final" else counted
        scores = [Score(step.name or "tests", v.reward, 1 / len(counted), _reason(v)) for step, v in counted]
        return scores, all(verdict.reward >= 1 for _, verdict in counted)

    async def _act(self, policy: Policy, played: Played, room: Room, step: Step, runtime: str) -> None:
        if not self.harness:
            return await self._shell(policy, played, room, step.instruction, step.agent.user, step.agent.timeout_sec)
        assert policy.door
        async with policy.door(policy, self.turns + 1, step.agent.timeout_sec or SILENT_SECONDS) as entrance:
            working = asyncio.create_task(
                launch(self.harness, room, runtime == "sandbox", step.instruction, entrance, step.agent.user)
            )
            closed = asyncio.create_task(entrance.closed())
            try:
                await asyncio.wait([working, closed], return_when=asyncio.FIRST_COMPLETED)
            finally:
                ran = working.result() if working.done() else None
                for waiting in (working, closed):
                    waiting.cancel()
                await asyncio.wait([working, closed])
        if not entrance.messages:
            said = " ".join(f"{ran.output[-300:]} {ran.excess}".split()) if ran else "It was silent."
            raise HoneError(f"The harness never got a reply from the model. {entrance.problem or said}")
        played.messages += entrance.messages
        played.notes += entrance.notes
        if ran and ran.status:
            played.notes.append(
                f"The harness {ran.excess or f'exited with {ran.status}'}: {' '.join(ran.output[-200:].split())}"
            )
        played.stop = entrance.stop
        return None

    async def _shell(
        self, policy: Policy, played: Played, room: Room, instruction: str, user: str, seconds: float | None = None
    ) -> None:
        played.messages += [*[self.system] * (not played.messages), Message("user", instruction)]
        run = partial(bash, room, user=user, seconds=min(seconds or COMMAND_SECONDS, COMMAND_SECONDS))
        played.stop = await tool_loop(played.messages, policy, self.tools, run, self.turns)


async def _set_up(room: Room, step: Step) -> None:
    if step.files:
        await room.put([step.files], ".", user=step.agent.user)
    if step.files and (step.files / "setup.sh").is_file():
        ran = await room.run(Command("bash ./setup.sh", SILENT_SECONDS, user=step.agent.user))
        if ran.status:
            raise HoneError(f"The setup of the step {step.name} failed: {ran.output.strip()[-200:]}")


def _reason(verdict: Verdict) -> str:
    parts = ", ".join(f"{name} {value:g}" for name, value in verdict.rewards.items())
    return f"The verifier gave {parts}. {verdict.said}".strip()

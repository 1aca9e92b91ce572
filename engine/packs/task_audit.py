"""Whether each Harbor task is sound: it can run here, its reference solution passes, and doing nothing fails."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from engine.envs.terminal import Terminal
from engine.episode import Task
from engine.errors import HoneError
from engine.harbor.catalogue import locked, origin_changed
from engine.harbor.task import Step, variables
from engine.harbor.verifier import SOLUTION, USUAL_SECONDS
from engine.sandbox.room import Command, Room

AT_ONCE = 8
Status = Literal["sound", "no-reference", "cannot-run", "changed", "broken"]


@dataclass(frozen=True)
class TaskCheck:
    id: str
    revision: str
    digest: str
    runtime: str
    status: Status
    detail: str = ""


async def check_tasks(env: Terminal, tasks: Sequence[Task], quick: bool) -> list[TaskCheck]:
    """A quick check builds no image."""
    room = asyncio.Semaphore(AT_ONCE)

    async def check(task: Task) -> TaskCheck:
        async with room:
            return TaskCheck(
                task.id, task.data.get("revision", ""), task.data["digest"], *await _check(env, task, quick)
            )

    return await asyncio.gather(*map(check, tasks))


async def _check(env: Terminal, task: Task, quick: bool) -> tuple[str, Status, str]:
    status: Status = "changed"
    try:
        await asyncio.to_thread(locked, env.pack, task)
        if await asyncio.to_thread(origin_changed, task):
            return "", status, f"{task.source} has changed since it was imported. Import it again, with --replace."
        status = "cannot-run"
        found, runtime = await asyncio.to_thread(env.place, task)
    except HoneError as error:
        return "", status, str(error)

    said: list[str] = []

    async def solve(room: Room, step: Step, _: str) -> None:
        assert step.solution
        await room.put([step.solution], SOLUTION, f"rm -rf {SOLUTION}")
        given, seconds = variables(found.settings.solution.env), step.agent.timeout_sec or USUAL_SECONDS
        if (ran := await room.run(Command(f"{SOLUTION}/solve.sh", seconds, given, step.agent.user))).status:
            said.append(f"It {ran.excess or f'exited with {ran.status}'}: {' '.join(ran.output[-200:].split())}")

    async def idle(*_: object) -> None:
        """An empty attempt."""

    if quick and runtime != "sandbox":
        return runtime, "sound", "Not tried."
    try:
        if (await env.attempt(task, idle))[1]:
            return runtime, "broken", "An empty attempt passes its tests."
        if not all(step.solution for step in found.steps):
            return runtime, "no-reference", "It has no reference solution, so its tests may be impossible to pass."
        scores, passed = await env.attempt(task, solve)
    except (HoneError, OSError) as error:
        return runtime, "broken", str(error)
    hint = ["If it needs its image, set episode.runtime to a container."] * (runtime == "sandbox" and bool(said))
    why = " ".join([*said, *(score.reason for score in scores if score.value < 1), *hint])
    return (runtime, "sound", "") if passed else (runtime, "broken", f"Its reference solution fails. {why}")

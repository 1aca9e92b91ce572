"""This side of side.py: one of Harbor's environments as a room, and one of its agents at work in a room."""

import asyncio
import base64
import json
import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.errors import HoneError
from engine.harbor import program
from engine.harbor.task import HarborTask, variables
from engine.sandbox.room import Command, Ran, Room


@dataclass(frozen=True)
class Side:
    process: asyncio.subprocess.Process
    log: Path

    def tell(self, **message: Any) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    async def hear(self) -> Any:
        assert self.process.stdout
        return json.loads(await self.process.stdout.readline() or "null")

    @property
    def last_words(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace").strip()[-300:]


@asynccontextmanager
async def _side(role: str, given: Mapping[str, str], patience: float, **job: Any) -> AsyncIterator[Side]:
    """With a home folder of its own, and none of the user's keys."""
    with tempfile.TemporaryDirectory(prefix="hone-harbor-") as folder, (log := Path(folder, "log")).open("wb") as file:
        process = await asyncio.create_subprocess_exec(
            *(program.python(), "-I", Path(__file__).with_name("side.py"), role),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=file,
            cwd=folder,
            env={"PATH": os.environ.get("PATH", ""), "HOME": folder, **program.QUIET, **given},
            limit=2**28,
            start_new_session=True,
        )
        assert process.stdin
        try:
            (side := Side(process, log)).tell(**job)
            yield side
        finally:
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), patience)
            if process.returncode is None:
                process.kill()
                await process.wait()


class HarborRoom(Room):
    def __init__(self, side: Side, usual: Mapping[str, str]) -> None:
        self.side, self.usual = side, usual

    async def run(self, command: Command) -> Ran:
        given, began = base64.b64encode(command.given).decode(), time.monotonic()
        about = {"variables": {**self.usual, **command.variables}, "user": command.user, "seconds": command.seconds}
        self.side.tell(script=command.script, given=given, **about)
        if not (ran := await self.side.hear()):
            raise HoneError(f"Harbor's environment stopped: {self.side.last_words}")
        late = ran["status"] and time.monotonic() - began > command.seconds
        return Ran(ran["status"], ran["output"], f"ran past the limit of {command.seconds:g} s" if late else "")


@asynccontextmanager
async def harbor_room(task: HarborTask, runtime: str) -> AsyncIterator[Room]:
    server = {name: value for name, value in os.environ.items() if name.startswith("OPENSANDBOX_")}
    job = {"folder": str(task.folder), "runtime": runtime, "id": f"hone-{secrets.token_hex(6)}"}
    async with _side("environment", server, 60, **job) as side:
        if not await side.hear():
            raise HoneError(f"Harbor could not start {runtime}: {side.last_words}")
        yield HarborRoom(side, variables(task.settings.environment.env))


async def harbor_agent(name: str, room: Room, asked: Command, instruction: str, url: str) -> Ran:
    """Its commands run in the room, and can reach the same port as `asked` would."""
    model = f"{'anthropic' if name == 'claude-code' else 'openai'}/hone"
    async with _side("agent", asked.variables, 0, name=name, model=model, url=url, instruction=instruction) as side:
        while wanted := await side.hear():
            # An agent that is installed in the room is started with the URL. Other commands need no way out.
            port = asked.port if any(url in value for value in (wanted["script"], *wanted["variables"].values())) else 0
            fields = wanted | {"given": base64.b64decode(wanted["given"]), "user": wanted["user"] or asked.user}
            ran = await room.run(Command(**fields, port=port))
            side.tell(status=ran.status, output=ran.output)
        return Ran(await side.process.wait(), side.last_words)

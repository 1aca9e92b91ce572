"""Runs in Harbor's own Python. Nothing imports it. A request and its answer are each a line of JSON.

As `environment`, it runs Hone's commands in one of Harbor's environments. As `agent`, it runs one of Harbor's agents,
whose commands go back to Hone's room.
"""

import asyncio
import base64
import io
import json
import os
import shlex
import sys
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

from harbor.agents.factory import AgentFactory
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.factory import EnvironmentFactory
from harbor.models.agent.context import AgentContext
from harbor.models.agent.name import AgentName
from harbor.models.environment_type import EnvironmentType
from harbor.models.task.config import EnvironmentConfig
from harbor.models.task.task import Task
from harbor.models.trial.paths import TrialPaths

OUT = os.fdopen(os.dup(1), "w")


def tell(**message: Any) -> None:
    print(json.dumps(message), file=OUT, flush=True)


async def hear() -> Any:
    return json.loads(await asyncio.to_thread(sys.stdin.readline) or "null")


class HonesRoom(BaseEnvironment):
    turn = asyncio.Lock()

    @staticmethod
    def type() -> str:
        return "hone"

    def _validate_definition(self) -> None:
        """Hone has."""

    async def start(self, force_build: bool) -> None:
        """Hone has."""

    async def stop(self, delete: bool) -> None:
        """Hone will."""

    async def exec(
        self, command: str, cwd: str = "", env: Any = None, timeout_sec: int = 0, user: Any = None, given: bytes = b""
    ) -> ExecResult:
        async with self.turn:
            script = f"cd {shlex.quote(cwd)} && {command}" if cwd else command
            about = {"seconds": timeout_sec or 3600, "variables": env or {}, "user": "" if user is None else str(user)}
            tell(script=script, given=base64.b64encode(given).decode(), **about)
            ran = await hear()
        return ExecResult(stdout=ran["output"], stderr="", return_code=ran["status"])

    async def upload_file(self, source_path: Path, target_path: str) -> None:
        folder, target = (shlex.quote(str(path)) for path in (PurePosixPath(target_path).parent, target_path))
        await self.exec(f"mkdir -p {folder} && cat > {target}", user="root", given=Path(source_path).read_bytes())

    async def upload_dir(self, source_dir: Path, target_dir: str) -> None:
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
            tar.add(source_dir, ".")
        target = shlex.quote(str(target_dir))
        await self.exec(f"mkdir -p {target} && tar -xof - -C {target}", user="root", given=packed.getvalue())

    async def download_file(self, source_path: str, target_path: Path) -> None:
        Path(target_path).write_text((await self.exec(f"cat {shlex.quote(str(source_path))}")).stdout)

    async def download_dir(self, source_dir: str, target_dir: Path) -> None:
        """Only logs come this way, and Hone keeps its own."""


async def agent(job: dict[str, Any], paths: TrialPaths) -> None:
    room = HonesRoom(Path(), "hone", "hone", paths, EnvironmentConfig())
    quiet = {"api_base": f"{job['url']}/v1", "enable_summarize": False, "record_terminal_session": False}
    options = quiet if job["name"] == "terminus-2" else {}
    made = AgentFactory.create_agent_from_name(AgentName(job["name"]), paths.agent_dir, job["model"], **options)
    await room.exec("mkdir -p -m 777 /logs/agent", user="root")
    await made.setup(room)
    await made.run(job["instruction"], room, AgentContext())


async def environment(job: dict[str, Any], paths: TrialPaths) -> None:
    task = Task(job["folder"])
    settings = task.config.environment.model_copy(update={"env": {}})  # Harbor would fill in ${VAR}
    kind, name = EnvironmentType(job["runtime"]), task.short_name
    made = EnvironmentFactory.create_environment(kind, task.paths.environment_dir, name, job["id"], paths, settings)
    try:
        await made.start(force_build=False)
        tell(ready=True)
        while asked := await hear():
            script = asked["script"]
            if asked["given"]:
                Path("given").write_bytes(base64.b64decode(asked["given"]))
                await made.upload_file("given", "/tmp/.given")
                script = f"exec < /tmp/.given; rm -f /tmp/.given; {script}"
            limited = shlex.join(["timeout", "-s", "KILL", str(int(asked["seconds"]) + 1), "bash", "-c", script])
            ran = await made.exec(f"{limited} 2>&1", env=asked["variables"], user=asked["user"] or None)
            tell(status=ran.return_code, output=ran.stdout or "")
    finally:
        await made.stop(delete=True)


if __name__ == "__main__":
    os.dup2(2, 1)
    (trial := TrialPaths(Path("trial").resolve())).mkdir()
    asyncio.run({"agent": agent, "environment": environment}[sys.argv[1]](json.loads(sys.stdin.readline()), trial))

"""Small Harbor tasks, written as their authors write them."""

import asyncio
import sys
from pathlib import Path

from engine.config import EpisodeConfig
from engine.envs.protocol import Scripted
from engine.envs.registry import make_environment
from engine.episode import Message, ToolCall
from engine.making.draft import save
from engine.making.harbor import import_tasks
from engine.training.policy import open_door

AGENT = f"{sys.executable} {Path(__file__).parent / 'engine/harbor/agent.py'}"
CHECK = (
    '#!/bin/bash\n[ "$(cat {path})" = {text} ] && r=1 || r=0\necho $r > "$HONE_ROOT/logs/verifier/reward.txt"\nexit 3\n'
)
USUAL = {
    "task.toml": 'version = "1.0"\n',
    "instruction.md": "Write hello in out.txt.\n",
    "environment/Dockerfile": "FROM debian:bookworm-slim\nWORKDIR /app\nCOPY given.txt .\n",
    "environment/given.txt": "given\n",
    "tests/test.sh": CHECK.format(path="out.txt", text="hello"),
    "solution/solve.sh": "#!/bin/bash\necho hello > out.txt\n",
}


def write_task(folder, changes=None):
    """A change to None leaves that file out."""
    for name, text in (USUAL | (changes or {})).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    return folder


def imported(folder, name="mine"):
    return save(import_tasks(folder), name, replacing=True)


def running(*commands, tool="bash", argument="command"):
    return [Message("assistant", calls=(ToolCall(tool, {argument: command}),)) for command in commands]


def play(pack, lines, **episode):
    env = make_environment(pack, EpisodeConfig(**episode))
    policy = Scripted([*lines, Message("assistant", "Done.")], door=open_door)
    return asyncio.run(env.run(pack.splits["probe"][0], policy))

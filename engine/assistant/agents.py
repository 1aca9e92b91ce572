"""Coding agents. Each works on its own copy of a folder, in the sandbox, and nothing changes until it is applied."""

import asyncio
import difflib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from engine.assistant.chat import RANDOMNESS, desk_for, guidance
from engine.assistant.records import Change, Work
from engine.assistant.tools import audited
from engine.envs.loop import ToolFailure, tool_loop
from engine.envs.terminal import INSTRUCTIONS
from engine.envs.toolboxes import BASH, bash
from engine.episode import Message, Randomness, ToolCall
from engine.errors import HoneError, InputError
from engine.files import atomic
from engine.sandbox.own import own_room
from engine.store.shelf import Shelf
from engine.studio import Studio

MAX_AGENTS, MAX_FILES, MAX_MB, MAX_TASK_CHARS = 4, 20_000, 200, 8000
TURNS, REPLY_TOKENS = 12, 512
# Neither copied nor brought back. A changed .git could run a hook on the user's machine.
LEFT_OUT = {".git", ".hg", ".ds_store", "node_modules", "__pycache__", ".pytest_cache", ".venv", "venv"}


def _files(folder: Path) -> Iterator[Path]:
    """Ordinary files only, and never through a link."""
    size = count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name.lower() not in LEFT_OUT)
        for path in (Path(parent, name) for name in sorted(names) if name.lower() not in LEFT_OUT):
            if path.is_file() and not path.is_symlink():
                size, count = size + path.stat().st_size, count + 1
                if count > MAX_FILES or size > MAX_MB * 2**20:
                    raise InputError(f"The folder is over the limit of {MAX_FILES:,} files or {MAX_MB} MB.")
                yield path.relative_to(folder)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def _copy(folder: Path, names: Sequence[Path], target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / name, target / name)


def _diff(name: str, old: bytes | None, new: bytes | None) -> str:
    ends = [f"{side}/{name}" if data is not None else "/dev/null" for side, data in (("a", old), ("b", new))]
    try:
        before, after = ((data or b"").decode().splitlines(keepends=True) for data in (old, new))
    except UnicodeDecodeError:
        return f"Binary files {ends[0]} and {ends[1]} differ\n"
    lines = difflib.unified_diff(before, after, ends[0], ends[1])
    text = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return text or f"--- {ends[0]}\n+++ {ends[1]}\n"


def _changes(before: Path, after: Path) -> list[Change]:
    had, has, changes = set(_files(before)), set() if after.is_symlink() else set(_files(after)), []
    for name in sorted(name for name in had | has if str(name).isprintable()):
        old, new = ((side / name).read_bytes() if name in own else None for side, own in ((before, had), (after, has)))
        if old != new:
            runs = new is not None and os.access(after / name, os.X_OK)
            changes.append(
                Change(
                    path=str(name),
                    before=_digest(before / name),
                    content=new,
                    executable=runs,
                    diff=_diff(str(name), old, new),
                )
            )
    return changes


async def work(
    studio: Studio,
    model: str,
    folder: Path,
    task: str,
    count: int = 1,
    watch: Callable[[int, Sequence[Message]], None] = lambda *_: None,
) -> list[Work]:
    """The first agent does what it thinks likeliest, and the others vary."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    if not (0 < len(task.strip()) <= MAX_TASK_CHARS and 1 <= count <= MAX_AGENTS):
        raise InputError(f"Give a task of 1 to {MAX_TASK_CHARS:,} characters, to 1 to {MAX_AGENTS} agents.")
    names = await asyncio.to_thread(lambda: list(_files(folder)))
    desk, (_, guides) = await desk_for(studio, model), await asyncio.to_thread(guidance, task)

    async def agent(number: int, original: Path) -> Work:
        messages = [Message("system", "\n\n".join([INSTRUCTIONS, *guides])), Message("user", task.strip())]
        randomness = RANDOMNESS if number else Randomness(0.0)
        async with own_room(copies=[(original, "/app")]) as room:

            async def run(call: ToolCall) -> str:
                return await audited(studio.shelves, "agent", call, partial(bash, room, call))

            async with desk.policy(
                desk.context // MAX_AGENTS, REPLY_TOKENS, randomness, None, lambda said, _: watch(number, said)
            ) as policy:
                try:
                    await tool_loop(messages, policy, [BASH], run, TURNS)
                except ToolFailure as error:
                    raise HoneError(str(error)) from error
            changes = await asyncio.to_thread(_changes, original, room.outside("."))
        about = {"model": desk.candidate.name, "folder": str(folder.resolve()), "task": task}
        return studio.shelves.work.save(Work(messages=messages, changes=changes, **about))  # type: ignore[arg-type]

    async with own_room() as kept:  # the folder as it was, since the user may go on editing
        await asyncio.to_thread(_copy, folder, names, original := kept.outside("."))
        agents = [asyncio.create_task(agent(number, original)) for number in range(count)]
        try:
            return await asyncio.gather(*agents)
        finally:
            for each in agents:
                each.cancel()
            await asyncio.wait(agents)


def apply(shelf: Shelf[Work], work_id: int) -> Work:
    """All of it, or none if any of its files has changed since the copy was made. Blocks."""
    done = shelf.get(work_id)
    folder = Path(done.folder)
    if done.applied or not folder.is_dir():
        raise InputError(
            "Those changes have been applied already." if done.applied else f"There is no folder {folder}."
        )
    for change in done.changes:
        path = folder / change.path
        if path.resolve() != path or path.is_dir() or any(parent.is_file() for parent in path.parents):
            raise InputError(f"A link, file or folder is in the way of {change.path}, so nothing was applied.")
        if _digest(path) != change.before:
            raise InputError(f"{change.path} has changed since the agent's copy was made, so nothing was applied.")
    for change in done.changes:
        if change.content is None:
            (folder / change.path).unlink()
            continue
        mode = (folder / change.path).stat().st_mode if change.before else 0
        with atomic(folder / change.path) as file:
            os.fchmod(file.fileno(), mode or os.fstat(file.fileno()).st_mode | 0o111 * change.executable)
            file.write(change.content)
    done.applied = True
    return shelf.save(done)

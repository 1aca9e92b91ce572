"""Coding agents. Each works on its own copy of a folder, in the sandbox, and nothing changes until it is applied."""

import asyncio
import difflib
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from engine.assistant.chat import RANDOMNESS, desk_for, guidance
from engine.assistant.folders import entries, files_of
from engine.assistant.records import Change, Work
from engine.assistant.tools import audited
from engine.envs.loop import ToolFailure, tool_loop
from engine.envs.terminal import INSTRUCTIONS
from engine.envs.toolboxes import BASH, bash
from engine.episode import Message, Randomness, ToolCall
from engine.errors import HoneError, InputError, require_text
from engine.files import atomic
from engine.runtime import together
from engine.sandbox.own import own_room
from engine.store.shelf import Shelf
from engine.studio import Studio

MAX_AGENTS, MAX_TASK_CHARS = 4, 8000
TURNS, REPLY_TOKENS = 12, 512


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


def _changes(before: Path, after: Path) -> tuple[list[Change], list[str]]:
    """With a remark on whatever cannot be brought back."""
    had, found, changes = set(files_of(before)), {} if after.is_symlink() else dict(entries(after)), []
    odd = {name for name, ordinary in found.items() if not (ordinary and str(name).isprintable())}
    for name in sorted((had | found.keys()) - odd):
        sides = [side / name if name in own else None for side, own in ((before, had), (after, found))]
        old, new = (path.read_bytes() if path else None for path in sides)
        ran, runs = (bool(path and path.stat().st_mode & stat.S_IXUSR) for path in sides)
        if (old, ran) != (new, runs):
            mode = f"{name} is {'now' if runs else 'no longer'} executable\n" * (ran != runs and new is not None)
            diff = mode + _diff(str(name), old, new) * (old != new)
            changes.append(
                Change(path=str(name), before=_digest(before / name), content=new, executable=runs, diff=diff)
            )
    return changes, [
        f"Left out, as links or odd files: {', '.join(ascii(str(name)) for name in sorted(odd)[:9])}."
    ] * bool(odd)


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
    require_text(task)
    names = await asyncio.to_thread(files_of, folder)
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
                    stop = await tool_loop(messages, policy, [BASH], run, TURNS)
                except ToolFailure as error:
                    raise HoneError(str(error)) from error
            try:
                changes, remarks = await asyncio.to_thread(_changes, original, room.outside("."))
            except (InputError, OSError) as error:
                changes, remarks = [], [f"Its changes cannot be brought back. {error}"]
        remarks += ["It was cut off before it had finished."] * (stop != "answered")
        about = {"model": desk.candidate.name, "folder": str(folder.resolve()), "task": task}
        return studio.shelves.work.save(Work(messages=messages, changes=changes, remarks=remarks, **about))  # type: ignore[arg-type]

    async with own_room() as kept:  # the folder as it was, since the user may go on editing
        await asyncio.to_thread(_copy, folder, names, original := kept.outside("."))
        return await together(agent(number, original) for number in range(count))


def apply(shelf: Shelf[Work], work_id: int) -> Work:
    """All of it, or none if any of its files has changed since the copy was made. Blocks."""
    done = shelf.get(work_id)
    folder = Path(done.folder)
    if done.applied or not folder.is_dir():
        raise InputError(
            "Those changes have been applied already." if done.applied else f"There is no folder {folder}."
        )
    going = {folder / change.path for change in done.changes if change.content is None}
    for change in done.changes:
        path = folder / change.path
        blocking = {other for other in (*path.parents, *path.rglob("*")) if other.is_symlink() or other.is_file()}
        if path.is_symlink() or (change.content is not None and blocking - going) or path.resolve() != path:
            raise InputError(f"A link, file or folder is in the way of {change.path}, so nothing was applied.")
        if _digest(path) != change.before:
            raise InputError(f"{change.path} has changed since the agent's copy was made, so nothing was applied.")
    for path in going:
        path.unlink()
    for change in (change for change in done.changes if change.content is not None):
        if (path := folder / change.path).is_dir():  # with nothing left in it but empty folders
            shutil.rmtree(path)
        with atomic(path) as file:
            mode = (path.stat() if change.before else os.fstat(file.fileno())).st_mode
            if bool(mode & stat.S_IXUSR) != change.executable:
                mode = mode | (mode & 0o444) >> 2 if change.executable else mode & ~0o111
            os.fchmod(file.fileno(), mode)
            file.write(change.content or b"")
    done.applied = True
    return shelf.save(done)

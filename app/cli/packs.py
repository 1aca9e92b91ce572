"""`hone pack …`"""

from typing import TYPE_CHECKING, Annotated

import typer

from app.cli import making
from app.cli.console import Json, open_studio, say, say_json, say_table
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.episode import Task
    from engine.packs.pack import Pack
    from engine.packs.task_audit import TaskCheck

cli = typer.Typer(help="Make, read, check and try packs.", no_args_is_help=True, rich_markup_mode=None)
cli.command("import")(making.import_)
for command in (making.from_docs, making.new, making.simulator, making.gym):
    cli.command()(command)

LISTED = 40  # tasks; of more, only those with something to say
PackName = Annotated[str, typer.Argument(metavar="PACK", help="A pack's name or folder.")]


@cli.command("list")
def list_(as_json: Json = False) -> None:
    """List the packs on this machine."""
    from engine.packs.library import list_packs

    packs = list_packs()
    if as_json:
        return say_json(
            [{**p.info.model_dump(), "name": p.name, "built": not p.downloads, "problem": p.problem} for p in packs]
        )
    for pack in packs:
        say(pack.name + (" (downloads on first use)" if pack.downloads else ""), "bold")
        say("".join(f"  {line}\n" for line in (pack.problem, pack.info.description, pack.info.credit) if line))
    return None


@cli.command()
def rows(pack: PackName, as_json: Json = False) -> None:
    """Print a pack's tasks. As JSON, each comes with the conversation that solves it."""
    import asyncio

    from engine.packs.audit import solved_rows
    from engine.packs.library import load_pack

    loaded = load_pack(pack)
    if as_json:
        return say_json(asyncio.run(solved_rows(loaded)))
    for split, tasks in loaded.splits.items():
        say("\n".join(f"{split:<6}{task.id}  {task.question}  → {task.answer}" for task in tasks))
    return say(f"\n{loaded.info.credit}")


@cli.command()
def check(
    pack: PackName,
    model: Annotated[str, typer.Option(help="Check lengths against this model's context, not 8,192 tokens.")] = "",
    assignments: Annotated[list[str] | None, typer.Option("--set", help="Such as episode.runtime=podman.")] = None,
    drop: Annotated[bool, typer.Option("--drop-broken", help="Take broken Harbor tasks out of the pack.")] = False,
    as_json: Json = False,
) -> None:
    """Audit a pack. Exits 2 if it is not fit to train on."""
    import asyncio

    from engine.config import EpisodeConfig, episode_with, parse_assignments
    from engine.envs.registry import make_environment
    from engine.hub.files import find_model
    from engine.packs.audit import USUAL_CONTEXT, audit
    from engine.packs.library import load_pack

    loaded = load_pack(pack)
    episode = episode_with(EpisodeConfig(), parse_assignments(assignments or []))
    env = make_environment(loaded, episode) if assignments else None
    found = asyncio.run(audit(loaded, find_model(model).shape.context if model else USUAL_CONTEXT, env=env))
    if drop and (broken := {check.id for check in found.harbor if check.status == "broken"}):
        from engine.making.draft import drop_tasks

        drop_tasks(loaded, broken)
        return say_json({"dropped": sorted(broken)}) if as_json else say(f"Dropped {', '.join(sorted(broken))}.")
    if as_json:
        say_json(found)
    else:
        counts = {**found.tasks, "demonstrated": found.demonstrations}
        classes = loaded.info.classes or sorted({name for row in counts.values() for name in row})
        say_table(["", *classes], [[name, *(str(row.get(c, 0)) for c in classes)] for name, row in counts.items()])
        if found.harbor:
            _show_harbor(found.harbor)
        documents = f"{found.documents:,} documents. " * bool(found.documents)
        say(f"\n{documents}The longest task is about {found.longest_tokens:,} tokens.")
        say("\n".join([*found.warnings, *(found.problems[1:20] if found.problems else ["No problems found."])]))
        say(loaded.info.credit)
    if found.problems:
        raise InputError(found.problems[0])
    return None


def _show_harbor(checks: "list[TaskCheck]") -> None:
    sound = [check for check in checks if check.status == "sound"]
    listed = [check for check in checks if check.status != "sound" or len(checks) <= LISTED]
    say()
    if listed:
        say_table(["Task", "Runs in", "Result", "Why"], [[c.id, c.runtime or "–", c.status, c.detail] for c in listed])
    say(f"{len(sound):,} of {len(checks):,} tasks run here, pass with their reference solution and fail without.")


TaskId = Annotated[str, typer.Option("--task", metavar="ID", help="Otherwise the first.")]


def _task(pack: "Pack", task_id: str) -> "Task":
    for task in (task for tasks in pack.splits.values() for task in tasks):
        if task_id in ("", task.id):
            return task
    raise InputError(f"The pack has no task {task_id}. `hone pack rows` lists them.")


@cli.command("try", context_settings={"ignore_unknown_options": True})  # so that -1 is an answer
def try_(
    pack: PackName,
    reply: str,
    task_id: TaskId = "",
    model: Annotated[str, typer.Option(help="The judge, if a grader needs one.")] = "",
    as_json: Json = False,
) -> None:
    """Grade a sample answer, as training would."""
    from app.cli.views import show_episode
    from engine.authoring import try_reply
    from engine.packs.library import load_pack

    task = _task(loaded := load_pack(pack), task_id)
    with open_studio() as studio:
        episode = studio.runtime.submit(try_reply(studio, loaded, task, reply, model)).result()
    if as_json:
        return say_json(episode.as_json())
    return show_episode(f"{task.id}: {'correct' if episode.success else 'not correct'}", episode)


@cli.command()
def play(pack: PackName, task_id: TaskId = "") -> None:
    """Play one of a simulator's scenarios yourself: an action on each line, until it ends or Ctrl-D."""
    import sys

    from engine.packs.library import load_pack
    from engine.packs.simulator import Game

    if not (rules := (loaded := load_pack(pack)).info.simulator):
        raise InputError(f"{pack} is not a simulator. `hone pack try` grades a sample answer.")
    game = Game(rules, _task(loaded, task_id).data)
    say(f"{loaded.info.instructions}\nActions: {', '.join(a.name for a in rules.actions)}.\n{game.observation}")
    while not game.done and (line := sys.stdin.readline()):
        if not line.strip():
            continue
        game.step(line)
        say(f"{game.observation}  (reward so far: {game.reward:.2f})")
    say("Success." if game.success else "Not a success.", "bold")


@cli.command()
def remove(name: str, as_json: Json = False) -> None:
    """Delete one of your own packs. Runs keep their copies."""
    from engine.making import draft

    draft.remove(name)
    return say_json({"removed": name}) if as_json else say(f"Removed {name}.")

"""`hone pack …`"""

from typing import Annotated

import typer

from app.cli.console import Json, say, say_json, say_table
from engine.errors import InputError

cli = typer.Typer(help="List, read and check packs.", no_args_is_help=True, rich_markup_mode=None)

PackName = Annotated[str, typer.Argument(metavar="PACK", help="A pack's name or folder.")]


@cli.command("list")
def list_(as_json: Json = False) -> None:
    """List the packs on this machine."""
    from engine.packs.library import list_packs

    packs = list_packs()
    if as_json:
        return say_json(
            [{**p.info.model_dump(), "name": p.name, "built": not p.recipe, "problem": p.problem} for p in packs]
        )
    for pack in packs:
        say(pack.name + (" (downloads on first use)" if pack.recipe else ""), "bold")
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
def check(pack: PackName, as_json: Json = False) -> None:
    """Audit a pack. Exits 2 if it is not fit to train on."""
    import asyncio

    from engine.packs.audit import audit
    from engine.packs.library import load_pack

    loaded = load_pack(pack)
    found, classes = asyncio.run(audit(loaded)), loaded.info.classes
    if as_json:
        say_json(found)
    else:
        counts = {**found.tasks, "demonstrated": found.demonstrations}
        say_table(["", *classes], [[name, *(str(row.get(c, 0)) for c in classes)] for name, row in counts.items()])
        say(
            "\n".join(["", *found.problems[1:20]])
            if found.problems
            else "\n" + f"{found.documents:,} documents. " * bool(found.documents) + "No problems found."
        )
        say(loaded.info.credit)
    if found.problems:
        raise InputError(found.problems[0])

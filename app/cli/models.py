"""`hone models …`"""

from typing import Annotated

import typer

from app.cli.console import Json, open_studio, say, say_json, say_table

cli = typer.Typer(help="The model library.", no_args_is_help=True, rich_markup_mode=None)

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A Hugging Face id or a folder.")]


@cli.command("list")
def list_(as_json: Json = False) -> None:
    """List models, rated for training on this machine."""
    with open_studio() as studio:
        entries = studio.runtime.submit(studio.models()).result()
    if as_json:
        say_json(entries)
    else:
        rows = [[entry.name, entry.rating, f"{entry.memory_gb:.1f} GB", entry.state] for entry in entries]
        say_table(["Model", "For training", "Memory", "State"], rows)


@cli.command()
def pull(model: ModelName, as_json: Json = False) -> None:
    """Download a model, or add a folder to the list. An interrupted download carries on."""
    import asyncio

    from app.cli.views import progress_bars
    from engine.hub.catalogue import add_model
    from engine.hub.download import download
    from engine.hub.files import find_model

    files = find_model(add_model(model))
    if not files.installed:
        with progress_bars() as bars:
            bar = bars.add_task("Download", total=None, note="MB")
            asyncio.run(
                download(files, lambda done, total: bars.update(bar, completed=done // 10**6, total=total // 10**6))
            )
    if as_json:
        say_json({"name": files.name, "revision": files.revision, "folder": files.folder})
    else:
        say(f"{files.name} is installed.")


@cli.command()
def remove(model: ModelName, as_json: Json = False) -> None:
    """Delete a download from the Hugging Face cache, or take a folder off the list."""
    from engine.hub.catalogue import remove_model

    remove_model(model)
    if as_json:
        say_json({"removed": model})
    else:
        say(f"{model} is removed.")

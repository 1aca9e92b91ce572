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
        rows = [[entry.title, entry.rating, f"{entry.memory_gb:.1f} GB", entry.state] for entry in entries]
        say_table(["Model", "For training", "Memory", "State"], rows)


@cli.command()
def pull(
    model: ModelName,
    base: Annotated[str, typer.Option(help="For an adapter: the model that it changes, if not the one it names.")] = "",
    name: Annotated[str, typer.Option(help="For an adapter: what to list it as.")] = "",
    as_json: Json = False,
) -> None:
    """Download a model or an adapter, or add a folder that holds one. An interrupted download carries on."""
    from app.cli.views import progress_bars
    from engine.candidate import resolve
    from engine.exchange.published import add
    from engine.hub.download import download

    with open_studio() as studio, progress_bars() as bars:
        bar = bars.add_task("Download", total=None, note="MB", visible=False)

        def show(done: int, total: int) -> None:
            bars.update(bar, completed=done // 10**6, total=total // 10**6, visible=True)

        added = resolve(studio.store, studio.runtime.submit(add(studio, model, base, name, show)).result())
        if not added.files.installed:
            studio.runtime.submit(download(added.files, show)).result()
    if as_json:
        say_json({"name": added.name, "revision": added.files.revision, "folder": added.adapter or added.files.folder})
    else:
        say(f"{added.name} is installed.")


@cli.command()
def remove(model: ModelName, as_json: Json = False) -> None:
    """Delete a download from the Hugging Face cache, or take a folder off the list."""
    from engine.hub.catalogue import remove_model

    remove_model(model)
    if as_json:
        say_json({"removed": model})
    else:
        say(f"{model} is removed.")

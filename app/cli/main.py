"""The `hone` command. Each command imports the engine when it runs, so that `--help` and the window start quickly."""

import io
import locale
import os
import sys
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli import chatting, improving, inspect, models, packs, setting_up, sharing, training
from app.cli.console import say_error
from engine.errors import HoneError, InputError, describe

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
cli.command()(setting_up.hello)
cli.command()(setting_up.init)
cli.command()(setting_up.options)
cli.command(hidden=True)(setting_up.rank)
cli.command()(training.train)
cli.command()(training.resume)
cli.command()(inspect.runs)
cli.command()(inspect.traces)
cli.command("eval")(training.evaluate)
cli.command()(training.compare)
cli.command()(sharing.serve)
cli.command()(sharing.export)
cli.command()(training.bench)
cli.command()(inspect.doctor)
cli.command()(inspect.data_dir)
for command in (chatting.chat, improving.learn, improving.improve, improving.scene, improving.agent, improving.apply):
    cli.command()(command)
for listing in (chatting.chats, improving.improvements, improving.diffs, chatting.notes, chatting.skills):
    cli.command()(listing)
cli.add_typer(chatting.tools, name="tools")
cli.add_typer(packs.cli, name="pack")
cli.add_typer(models.cli, name="models")


@cli.callback(invoke_without_command=True)
def root(
    context: typer.Context, show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Turn a small open model into a specialist. With no command, opens the window."""
    if show_version:
        print(f"hone {version('hone-studio')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from app.gui.launch import launch

        raise typer.Exit(launch())


def main() -> None:
    if locale.getencoding().upper() != "UTF-8":  # mlx-lm opens its JSON in the locale's encoding
        with suppress(locale.Error):
            locale.setlocale(locale.LC_CTYPE, "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        cli()
    except Exception as error:
        if not isinstance(error, HoneError | OSError) and "disk is full" not in str(error):
            raise
        say_error(describe(error))
        sys.exit(2 if isinstance(error, InputError) else 1)

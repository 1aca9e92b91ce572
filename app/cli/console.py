"""Where the commands' words go: results to standard output, everything else to standard error."""

import sys
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from engine.studio import Studio

T = TypeVar("T")
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or `latest`.")]

# No markup or emoji codes: much of what is printed was written by a model or a user.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

CONTROLS = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160)], "\ufffd")


def inert(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return text.translate(CONTROLS)


def say(text: str = "", style: str = "") -> None:
    out.print(inert(text), style=style, soft_wrap=True)


def say_error(text: str) -> None:
    err.print(inert(f"Error: {text}"), style="red", soft_wrap=True)


def say_json(value: Any) -> None:
    from pydantic_core import to_json

    sys.stdout.buffer.write(to_json(value, indent=2) + b"\n")


def say_table(header: list[str], rows: list[list[str]]) -> None:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for name in header:
        table.add_column(inert(name), overflow="fold")
    for row in rows:
        table.add_row(*map(inert, row))
    out.print(table)


def wait(studio: "Studio", work: Coroutine[Any, Any, T]) -> T:
    future = studio.runtime.submit(work)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


@contextmanager
def open_studio() -> "Iterator[Studio]":
    from engine.runtime import Runtime
    from engine.store.runs import Store
    from engine.studio import Studio

    with closing(Store()) as store, closing(Runtime()) as runtime:
        yield Studio(runtime, store)

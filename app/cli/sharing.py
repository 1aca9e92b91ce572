"""Commands that let other programs use a model."""

import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.console import Json, err, open_studio, say, say_json
from engine.serve.address import HOST, PORT


def serve(
    model: Annotated[
        str, typer.Argument(help="Answers requests that name no model. By default, the newest release.")
    ] = "",
    port: Annotated[int, typer.Option(min=0, max=65535)] = PORT,
    host: Annotated[str, typer.Option(help="Any address but loopback needs the token for everything.")] = HOST,
) -> None:
    """Serve every model here through OpenAI's and Anthropic's APIs, until Ctrl-C."""
    from engine.serve.guard import token_path

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with open_studio() as studio, suppress(KeyboardInterrupt):
        server = studio.runtime.submit(studio.serve(host, port, model)).result()
        try:
            lines = [f"OpenAI     {server.url}/v1", f"Anthropic  {server.url}/anthropic"]
            lines += [f"Control    {server.url}/api/openapi.json", f"Token      {token_path()}"]
            err.print("\n".join(lines), soft_wrap=True)
            threading.Event().wait()
        finally:
            studio.runtime.submit(studio.stop_serving()).result()
    raise typer.Exit(130)


def export(
    model: Annotated[str, typer.Argument(help="A run, RUN:sft or RUN:rl, or an adapter in the library.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    form: Annotated[Literal["mlx", "peft", "merged"], typer.Option("--format")] = "mlx",
    as_json: Json = False,
) -> None:
    """Save an adapter for mlx-lm or PEFT, or a whole 16-bit model, with a model card."""
    from engine.exchange import export as exporting
    from engine.wording import exported_text

    with open_studio() as studio:
        done = studio.runtime.submit(exporting.export(studio, model, form, out)).result()
    if as_json:
        say_json(done)
    else:
        say(exported_text(done.model, done.folder))

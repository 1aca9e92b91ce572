"""`hone chat`, and the commands that look after what the assistant keeps."""

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.console import Json, err, inert, open_studio, out, say, say_error, say_json, say_table, wait
from engine.errors import HoneError, InputError

if TYPE_CHECKING:
    from engine.assistant.chat import Manner
    from engine.assistant.records import Conversation, Shelves
    from engine.episode import Message
    from engine.store.shelf import Shelf
    from engine.studio import Studio

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A Hugging Face id, a folder, an adapter or a run.")]
Number = Annotated[int | None, typer.Argument(metavar="[ID]", help="One to show.")]
Delete = Annotated[bool, typer.Option("--delete", help="Delete that one.")]
COMMANDS = {"/il": "pack new", "/rl": "pack new", "/learn": "learn", "/ttc": "improve", "/scene": "scene"}

LISTED = 100  # of the newest; --json gives all
OPTION = re.compile(
    r" (?=--(?:check|tests|require|file|sources|url|web|budget|tries|method|report|out|name|count|yes)\b)"
)

tools = typer.Typer(
    help="The assistant's tools, and the log of their calls.", no_args_is_help=True, rich_markup_mode=None
)


class Typist:
    """Prints a turn as it is written, without its reasoning."""

    def __init__(self) -> None:
        self.printed = ""

    def __call__(self, said: "Sequence[Message]", final: bool = False) -> None:
        from engine.assistant.chat import folded
        from engine.wording import call_text

        lines = []
        for message in said[1:]:
            reasoning, text = folded(message.content) if message.role == "assistant" else ("", f"← {message.content}")
            lines += ["(reasoning…)"] * bool(reasoning) + [text] + [f"→ {call_text(call)}" for call in message.calls]
        if not (text := "\n".join(filter(None, lines))).startswith(self.printed) and final:
            self.printed = ""  # what came first has turned out to be reasoning
            say()
        if text.startswith(self.printed) and (final or not "<think>".startswith(text)):
            out.print(inert(text[len(self.printed) :]), end="", soft_wrap=True)
            self.printed = text


def chat(
    model: ModelName,
    prompt: Annotated[
        str | None, typer.Argument(help="Without one, it asks until Ctrl-D. /help lists commands.")
    ] = None,
    conversation: Annotated[int | None, typer.Option(metavar="ID", help="Go on with a saved one.")] = None,
    think: Annotated[bool, typer.Option("--think", help="Let a model that can reason do so first.")] = False,
    max_tokens: Annotated[int, typer.Option(min=1)] = 1024,
    seed: int | None = None,
    as_json: Json = False,
) -> None:
    """Talk to a base or trained model."""
    from engine.assistant.chat import Manner, folded
    from engine.assistant.records import Conversation

    manner = Manner(think, max_tokens, seed)
    with open_studio() as studio:
        talk = studio.shelves.chats.get(conversation) if conversation else Conversation(model=model)
        talk.model = model
        if prompt is not None or as_json or not sys.stdin.isatty():
            for line in [prompt] if prompt is not None else filter(str.strip, sys.stdin):
                talk = _turn(studio, talk, line, manner, as_json)
        else:
            _converse(studio, talk, manner)
    if as_json:
        last = folded(talk.messages[-1].content)[1] if talk.messages else ""
        say_json({**talk.model_dump(), "messages": [message.as_json() for message in talk.messages], "reply": last})


def _converse(studio: "Studio", talk: "Conversation", manner: "Manner") -> None:
    """Ctrl-C stops a reply, and at the prompt leaves."""
    with suppress(ImportError):
        import_module("readline")  # which gives `input` its line editing
    with suppress(EOFError):
        while True:
            if line := input("› ").strip():
                try:
                    _turn(studio, talk, line, manner, False)
                except KeyboardInterrupt:
                    say()
                except HoneError as error:
                    say_error(str(error))


def _turn(studio: "Studio", talk: "Conversation", text: str, manner: "Manner", quiet: bool) -> "Conversation":
    from engine.assistant import chat as chatting

    command, rest = chatting.slash(text)
    if text.strip() in ("/", "/help"):
        err.print("\n".join(f"{name} {about}" for name, about in chatting.PALETTE.items()), soft_wrap=True)
    elif not command and re.match(r"/[a-z]+( |$)", text):
        raise InputError(f"There is no command {text.split()[0]}. They are {', '.join(chatting.PALETTE)}.")
    elif command in COMMANDS and quiet:
        raise InputError(f"For JSON from {command}, run: hone {COMMANDS[command]}")
    elif command in COMMANDS:
        _run_command(command, talk.model, rest)
    else:
        typist, before = Typist(), len(talk.messages)
        talk = wait(studio, chatting.say(studio, talk, text, (lambda _: None) if quiet else typist, manner))
        if not quiet:
            typist(talk.messages[before:], final=True)
            say()
            err.print(inert(f"Conversation {talk.id} · {talk.meter}"), style="dim", soft_wrap=True)
    return talk


def _run_command(command: str, model: str, rest: str) -> None:
    """As if typed in the shell. Options follow the words, as in `/ttc Write add(a, b) --tests t.py`."""
    from app.cli.main import cli

    words, options = [*OPTION.split(rest, 1), ""][:2]
    making = [f"{command} {words}", "--model", model] if command in ("/il", "/rl") else [model, words]
    try:
        cli([*COMMANDS[command].split(), *making, *shlex.split(options)], prog_name="hone")
    except ValueError as error:
        raise InputError(f"The options cannot be read: {str(error).lower()}.") from None
    except SystemExit as ended:
        if ended.code and not sys.stdin.isatty():
            raise


@contextmanager
def shelves() -> "Iterator[Shelves]":
    from engine.assistant.records import Shelves
    from engine.store.runs import Store

    with closing(Store()) as store:
        yield Shelves(store.engine)


def list_or_delete(shelf: "Shelf[Any]", number: int | None, delete: bool, as_json: bool, status: str) -> bool:
    """Says whether there was nothing more to do."""
    if delete and number is None:
        raise InputError("Name the one to delete, by its id.")
    if number is None:
        rows = shelf.list(None if as_json else LISTED)
        table = [[str(row.id), f"{row.created.astimezone():%Y-%m-%d %H:%M}", row.title, row.status] for row in rows]
        say_json([row._asdict() for row in rows]) if as_json else say_table(["Id", "When", "About", status], table)
    elif delete:
        shelf.delete(number)
        say_json({"deleted": number}) if as_json else say(f"Deleted {shelf.kind} {number}.")
    return number is None or delete


def chats(
    number: Number = None,
    correct: Annotated[
        str, typer.Option(metavar="REPLY", help="Save this, as its right last reply, into a pack.")
    ] = "",
    pack: Annotated[str, typer.Option(help="The pack for --correct. It is made if need be.")] = "corrections",
    delete: Delete = False,
    as_json: Json = False,
) -> None:
    """List saved conversations, or show, correct or delete one."""
    from engine.assistant.corrections import save_correction
    from engine.wording import message_text

    if correct and (number is None or delete):
        raise InputError("Name the conversation to correct by its id, and leave deleting it until afterwards.")
    with shelves() as kept:
        if list_or_delete(kept.chats, number, delete, as_json, "Model"):
            return None
        talk = kept.chats.get(number or 0)
    if correct:
        split = save_correction(talk.messages, correct, pack)
        return say_json({"pack": pack, "split": split}) if as_json else say(f"Saved in the {split} split of {pack}.")
    return say_json(talk) if as_json else say("\n\n".join(f"{m.role}: {message_text(m)}" for m in talk.messages))


def notes(number: Number = None, delete: Delete = False, as_json: Json = False) -> None:
    """Read the notes that failures have left, or delete one."""
    with shelves() as kept:
        if delete and list_or_delete(kept.notes, number, delete, as_json, ""):
            return None
        found = kept.notes.all(None if as_json else LISTED) if number is None else [kept.notes.get(number)]
    rows = [[str(note.id), note.request, note.text, note.listed[1]] for note in found]
    return say_json(found) if as_json else say_table(["Id", "Request", "Note", "Passes after it"], rows)


def skills(as_json: Json = False) -> None:
    """List the guides that the assistant can be given."""
    from engine.assistant.skills import all_skills, skill_problems
    from engine.paths import data_dir

    for problem in skill_problems():
        err.print(inert(problem), style="yellow", soft_wrap=True)
    if as_json:
        return say_json(all_skills())
    say_table(["Skill", "For"], [[skill.name + " (yours)" * skill.own, skill.description] for skill in all_skills()])
    return say(f"\nAdd your own as {data_dir() / 'skills' / 'NAME' / 'SKILL.md'}")


@tools.command("list")
def list_(as_json: Json = False) -> None:
    """Show which are on."""
    from engine.assistant.tools import switches

    rows = [[one.name, "on" if one.enabled else "off", one.about] for one in switches()]
    say_json(switches()) if as_json else say_table(["Tool", "", "Does"], rows)


@tools.command()
def enable(name: str, as_json: Json = False) -> None:
    """Turn one on."""
    from engine.assistant.tools import switch

    switch(name, True)
    list_(as_json)


@tools.command()
def disable(name: str, as_json: Json = False) -> None:
    """Turn one off."""
    from engine.assistant.tools import switch

    switch(name, False)
    list_(as_json)


@tools.command()
def add(name: str, command: Annotated[list[str], typer.Argument(help="After --.")], as_json: Json = False) -> None:
    """Add an MCP server, which starts off. It will run as you, outside the sandbox."""
    from engine.assistant.tools import add_server

    add_server(name, command[0] if len(command) == 1 else shlex.join(command))
    list_(as_json)


@tools.command()
def remove(name: str, as_json: Json = False) -> None:
    """Remove an MCP server."""
    from engine.assistant.tools import remove_server

    remove_server(name)
    list_(as_json)


@tools.command()
def search_engine(
    url: Annotated[str, typer.Argument(help="None means Wikipedia.")] = "", as_json: Json = False
) -> None:
    """Search the web through a public SearXNG server."""
    from engine.assistant.tools import set_search_engine

    set_search_engine(url)
    say_json({"search_engine": url}) if as_json else say(f"Searches go to {url or 'Wikipedia'}.")


@tools.command()
def log(limit: Annotated[int, typer.Option(min=1, max=10**6)] = 50, as_json: Json = False) -> None:
    """Print the audit log, newest first."""
    from engine.episode import ToolCall
    from engine.wording import call_text

    with shelves() as kept:
        calls = kept.calls.all(limit)
    rows = [
        [f"{c.created.astimezone():%m-%d %H:%M:%S}", c.by, call_text(ToolCall(c.tool, c.arguments)), c.result[:200]]
        for c in calls
    ]
    say_json(calls) if as_json else say_table(["When", "By", "Call", "Result"], rows)

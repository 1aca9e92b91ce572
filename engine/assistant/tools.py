"""The assistant's tools. Each is off until the user turns it on, and every call is logged before it is made."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.assistant.records import Call, Shelves
from engine.envs.harnesses import settled
from engine.envs.protocol import Tool
from engine.envs.toolboxes import Calculator
from engine.episode import Task, ToolCall
from engine.errors import InputError, Missing
from engine.sandbox.container import find_program
from engine.settings import change_settings, load_settings

if TYPE_CHECKING:
    from engine.assistant.web import Web

RESULT_CHARS, LOGGED_CHARS = 4000, 2000
BUILT_IN = {
    "calculator": (Calculator.tools[0], "Arithmetic."),
    "time": (Tool("current_time", "The date and time now.", {}), "The date and time."),
    "web-search": (
        Tool("web_search", "Search the web.", {"query": "keywords"}),
        "Sends the model's search words to Wikipedia, or to your own search engine.",
    ),
    "web-fetch": (
        Tool("web_fetch", "Read a web page.", {"url": "address"}),
        "Opens public addresses that the model chooses, which can carry words from the conversation.",
    ),
}


@dataclass(frozen=True)
class Switch:
    name: str
    about: str
    enabled: bool
    server: bool = False


def switches() -> list[Switch]:
    settings = load_settings()
    own = [Switch(name, about, name in settings.tools) for name, (_, about) in BUILT_IN.items()]
    servers = settings.mcp_servers.items()
    return own + [
        Switch(name, f"MCP server: {' '.join(words)}", name in settings.tools, True) for name, words in servers
    ]


def switch(name: str, enabled: bool) -> None:
    if name not in (names := [one.name for one in switches()]):
        raise Missing(f"There is no tool “{name}”. The tools are {', '.join(names)}.")
    change_settings(tools=[other for other in load_settings().tools if other != name] + [name] * enabled)


def set_search_engine(url: str) -> None:
    if url.strip() and not re.fullmatch(r"https?://[^\s/]+\S*", url.strip()):
        raise InputError("A search engine's address starts with https://. Leave it empty for Wikipedia.")
    change_settings(search_engine=url.strip())


def add_server(name: str, command: str) -> None:
    """It starts off. It runs as the user, outside the sandbox."""
    if not re.fullmatch(r"\w[\w-]{0,39}", name, re.ASCII) or not command.strip():
        raise InputError("An MCP server needs a name of letters, digits and hyphens, and a command.")
    if name in [one.name for one in switches()]:
        raise InputError(f"There is a tool named “{name}” already.")
    change_settings(mcp_servers=load_settings().mcp_servers | {name: shlex.split(settled(command, Path()))})


def remove_server(name: str) -> None:
    if name not in (servers := load_settings().mcp_servers):
        raise Missing(f"There is no MCP server “{name}”.")
    switch(name, False)
    change_settings(mcp_servers={other: words for other, words in servers.items() if other != name})


async def audited(shelves: Shelves, by: str, call: ToolCall, work: Callable[[], Awaitable[str]]) -> str:
    """A refusal is the tool's answer, for the model to read."""
    entry = await asyncio.to_thread(shelves.calls.save, Call(by=by, tool=call.name, arguments=call.arguments))
    try:
        result = await work()
    except InputError as error:
        result = f"Error: {error}"
    entry.result = result[:LOGGED_CHARS] or "(nothing)"
    await asyncio.to_thread(shelves.calls.save, entry)
    return result


def audited_web(shelves: Shelves, by: str) -> "Web":
    """Each address that is really asked for, redirects included, is a line of its own."""
    from engine.assistant.web import Web

    def note(url: str) -> None:
        shelves.calls.save(Call(by=by, tool="request", arguments={"url": url}, result="Sent."))

    return Web(on_request=note)


class Toolkit:
    def __init__(self, shelves: Shelves) -> None:
        self.shelves = shelves
        self.tools: list[Tool] = []
        self._runs: dict[str, Callable[[dict[str, Any]], Awaitable[str]]] = {}

    def add(self, tool: Tool, run: Callable[[dict[str, Any]], Awaitable[str]], owner: str) -> None:
        tool = replace(tool, name=f"{owner}_{tool.name}") if tool.name in self._runs else tool
        self.tools.append(tool)
        self._runs[tool.name] = run

    async def run(self, call: ToolCall) -> str:
        return (await audited(self.shelves, "chat", call, partial(self._runs[call.name], call.arguments)))[
            :RESULT_CHARS
        ]

    async def built_in(self, name: str, arguments: dict[str, Any]) -> str:
        if name == "calculator":
            return await Calculator(Task("", "")).calculate(**arguments)
        if name == "time":
            return f"{datetime.now().astimezone():%A %Y-%m-%d %H:%M %Z}"
        web = audited_web(self.shelves, "chat")
        if name == "web-fetch":
            return f"{(page := await web.fetch(arguments['url'])).title}\n{page.text}".strip()
        hits = await web.search(arguments["query"], engine=load_settings().search_engine)
        return "\n".join(f"{hit.title} ({hit.url}): {hit.snippet}" for hit in hits) or "No results."


@asynccontextmanager
async def enabled_tools(shelves: Shelves) -> AsyncIterator[Toolkit]:
    """MCP servers run only for as long as one reply takes."""
    settings, kit = load_settings(), Toolkit(shelves)
    async with AsyncExitStack() as servers:
        for name in (name for name in BUILT_IN if name in settings.tools):
            kit.add(BUILT_IN[name][0], partial(kit.built_in, name), name)
        for name in (name for name in settings.mcp_servers if name in settings.tools):
            from engine.assistant.mcp_servers import connect

            program, *words = settings.mcp_servers[name]
            connection = await servers.enter_async_context(connect(name, [find_program(program) or program, *words]))
            for tool in connection.tools:
                kit.add(tool, partial(connection.call, tool.name), name)
        yield kit

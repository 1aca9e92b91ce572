"""The tools of an MCP server that runs as a child process."""

import asyncio
import json
import os
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import IO, TYPE_CHECKING, Any

import anyio

from engine.envs.protocol import Tool
from engine.errors import InputError

if TYPE_CHECKING:
    from mcp import Client

START_SECONDS, CALL_SECONDS, MAX_PAGES, STDERR_BYTES = 30.0, 60.0, 100, 400


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split()).rstrip(".")[:300] or type(error).__name__


def _text(block: Any) -> str:
    """Of text, or of a resource that is text. The models read nothing else."""
    text = getattr(getattr(block, "resource", block), "text", None)
    return text if text is not None else f"[{block.type}: {getattr(block, 'uri', 'not shown')}]"


class Connection:
    def __init__(self, client: "Client", tools: list[Tool]) -> None:
        self._client, self.tools = client, tools

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        """Whatever goes wrong comes back as text, for the model to read."""
        try:
            json.dumps(arguments, ensure_ascii=False).encode()  # half a surrogate pair would end the connection
            async with asyncio.timeout(CALL_SECONDS):
                result = await self._client.call_tool(name, arguments)
        except TimeoutError:
            return f"Error: {name} did not answer within {CALL_SECONDS:g} seconds."
        except Exception as error:  # a refusal, a malformed result, or a server that has gone
            return f"Error: {_cause(error)}."
        text = "\n".join(map(_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        return f"Error: {text or 'The tool failed.'}" if result.is_error else text


async def _tools(client: "Client") -> list[Tool]:
    tools: list[Tool] = []
    cursor = None
    for _ in range(MAX_PAGES * (client.server_capabilities.tools is not None)):
        page = await client.list_tools(cursor=cursor)
        tools += [
            Tool.described({"name": tool.name, "description": tool.description, "parameters": tool.input_schema})
            for tool in page.tools
        ]
        if not (cursor := page.next_cursor):
            break
    if cursor:
        raise InputError(f"it lists more than {MAX_PAGES} pages of tools")
    return tools


async def _hold(command: Sequence[str], log: Any, ready: asyncio.Future[Connection], scope: anyio.CancelScope) -> None:
    """Keeps the server until `scope` is cancelled."""
    from mcp import Client, StdioServerParameters, stdio_client

    server = StdioServerParameters(command=command[0], args=list(command[1:]))
    with scope:
        async with Client(stdio_client(server, log)) as client:
            ready.set_result(Connection(client, await _tools(client)))
            await anyio.sleep_forever()


async def _outlast(task: asyncio.Task[None]) -> None:
    """Waits for it to end, however often the waiter is cancelled."""
    cancelled = None
    while not task.done():
        try:
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - STDERR_BYTES))
    words = " ".join(log.read().decode(errors="replace").split())
    return f" Its last words: {words}" if words else ""


@asynccontextmanager
async def connect(name: str, command: Sequence[str]) -> AsyncIterator[Connection]:
    if not command or not command[0].strip():
        raise InputError(f"The MCP server {name} has no command.")
    await asyncio.to_thread(__import__, "mcp")  # takes a second, which the loop must not wait for
    ready: asyncio.Future[Connection] = asyncio.get_running_loop().create_future()
    scope = anyio.CancelScope()
    with tempfile.TemporaryFile() as log:
        # In a task of its own, the SDK cannot wrap the caller's errors, nor be interrupted while it stops the server.
        holder = asyncio.create_task(_hold(command, log, ready, scope))
        holder.add_done_callback(lambda task: task.cancelled() or task.exception())  # calls report a later failure
        try:
            either: list[asyncio.Future[Any]] = [ready, holder]
            await asyncio.wait(either, timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if not ready.done():
                error = holder.exception() if holder.done() else None
                cause = _cause(error) if error else f"it did not answer within {START_SECONDS:g} seconds"
                raise InputError(f"The MCP server {name} did not start: {cause}.{_last_words(log)}")
            yield ready.result()
        finally:
            scope.cancel()
            await _outlast(holder)

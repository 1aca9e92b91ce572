"""A real MCP server that lists one tool a page."""

import os

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

NAMES = ["add", "fail", "hang", "environment", "picture", "die"]


async def list_tools(context, params):
    at = int(params.cursor) if params and params.cursor else 0
    tool = types.Tool(name=NAMES[at], description=f"Tool {at}.", input_schema={"type": "object"})
    return types.ListToolsResult(tools=[tool], next_cursor=str(at + 1) if at + 1 < len(NAMES) else None)


async def call_tool(context, params):
    if params.name == "hang":
        await anyio.sleep_forever()
    if params.name == "die":
        os._exit(1)
    if params.name == "picture":
        return types.CallToolResult(content=[types.ImageContent(data="AA==", mime_type="image/png")])
    texts = {"add": str(sum(params.arguments.values())), "fail": "No luck.", "environment": " ".join(os.environ)}
    return types.CallToolResult(content=[types.TextContent(text=texts[params.name])], is_error=params.name == "fail")


async def main():
    server = Server("tiny", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)

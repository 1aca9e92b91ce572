"""The one tool loop: reply, run the calls, append the results, repeat."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from engine.envs.protocol import Policy, Tool
from engine.episode import Message, Stop, ToolCall

LAST_CALL = "No more tool calls. Give your final answer now."
MAX_CALLS_PER_TURN = 3

RunTool = Callable[[ToolCall], Awaitable[str]]


class ToolFailure(Exception):
    """A tool broke. That is not the model's doing, so the episode earns no reward at all."""


async def tool_loop(
    messages: list[Message], policy: Policy, tools: Sequence[Tool], run: RunTool, max_turns: int
) -> Stop:
    """Extends `messages` in place, so that a failure leaves the conversation so far."""
    for turn in range(max_turns + 1):
        reply = await policy.reply(messages, tools)
        messages.append(reply.message)
        if reply.finish == "length":
            return "length"
        if not reply.message.calls:
            return "answered"
        if turn == max_turns:
            break
        for position, call in enumerate(reply.message.calls):
            problem = call_problem(call, tools) if position < MAX_CALLS_PER_TURN else "too many calls in one turn"
            messages.append(Message("tool", f"Error: {problem}." if problem else await _guarded(run, call)))
        if turn == max_turns - 1:
            messages.append(Message("user", LAST_CALL))
    return "turn_limit"


def call_problem(call: ToolCall, tools: Sequence[Tool]) -> str:
    """What the model got wrong in this call, if anything."""
    if call.error:
        return call.error
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        return f"no such tool; use {' or '.join(tool.name for tool in tools)}"
    if tool.json_schema:
        return _misfit(call, tool.json_schema)
    if call.arguments.keys() != tool.parameters.keys() or not all(isinstance(v, str) for v in call.arguments.values()):
        return f"{tool.name} takes " + (f"{', '.join(tool.parameters)} as text" if tool.parameters else "nothing")
    return ""


def _misfit(call: ToolCall, schema: dict[str, Any]) -> str:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    try:  # an empty registry, so that a $ref in someone else's schema is never fetched
        errors = Draft202012Validator(schema, registry=Registry()).iter_errors(call.arguments)
        return next((f"{call.name}: {error.message[:200]}" for error in errors), "")
    except Exception:  # the schema is at fault, so the tool itself must judge
        return ""


async def _guarded(run: RunTool, call: ToolCall) -> str:
    try:
        return await run(call)
    except Exception as error:
        raise ToolFailure(f"The tool {call.name} failed: {error!r}") from error

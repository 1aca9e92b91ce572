"""Conversations in OpenAI's and ShareGPT's shapes, as Hone's messages."""

import json
from dataclasses import replace
from typing import Any

from engine.episode import Message, Role, ToolCall

ALIASES: dict[Role, str] = {
    "system": "system developer",
    "user": "user human prompter",
    "assistant": "assistant gpt bot model chatgpt ai bard bing function_call tool_call",
    "tool": "tool function observation ipython function_response tool_response",
}
ROLES = {alias: role for role, aliases in ALIASES.items() for alias in aliases.split()}


class Unusable(Exception):
    """Why a row is skipped."""


def text_of(value: Any) -> str:
    """A value as it was written. 0 and false are answers, and null is nothing."""
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


def parsed(value: Any, what: str) -> Any:
    """JSON often arrives inside a string."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise Unusable(f"Its {what} cannot be read as JSON.") from None


def _object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Unusable(f"One of its {what} is not a JSON object.")
    return {key.lower(): item for key, item in value.items() if item is not None}


def _listed(value: Any, what: str) -> list[dict[str, Any]]:
    value = parsed(value or [], what)
    return [_object(item, what) for item in (value if isinstance(value, list) else [value])]


def _functions(value: Any, what: str) -> list[dict[str, Any]]:
    functions = [_object(item.get("function", item), what) for item in _listed(value, what)]
    if not all(isinstance(function.get("name"), str) for function in functions):
        raise Unusable(f"One of its {what} has no name.")
    return functions


def read_tools(value: Any) -> tuple[dict[str, Any], ...]:
    tools = [tool | {"parameters": parsed(tool.get("parameters", {}), "tools")} for tool in _functions(value, "tools")]
    if not all(
        isinstance(t["parameters"], dict) and isinstance(t["parameters"].get("properties", {}), dict) for t in tools
    ):
        raise Unusable("The parameters of one of its tools are not a JSON schema.")
    return tuple(tools)


def _calls(value: Any) -> tuple[ToolCall, ...]:
    calls = [
        ToolCall(f["name"], parsed(f.get("arguments") or {}, "tool arguments")) for f in _functions(value, "tool calls")
    ]
    if not all(isinstance(call.arguments, dict) for call in calls):
        raise Unusable("The arguments of one of its tool calls are not a JSON object.")
    return tuple(calls)


def _content(value: Any) -> str:
    if not (isinstance(value, list) and all(isinstance(part, dict) and "type" in part for part in value)):
        return text_of(value)
    for part in value:
        if "text" not in part:
            raise Unusable(f"It holds a part of type {part['type']}, and Hone trains on text only.")
    return "\n".join(text_of(part["text"]) for part in value)


def read_messages(value: Any) -> list[Message]:
    messages: list[Message] = []
    for turn in _listed(value, "messages"):
        speaker = str(turn.get("role", turn.get("from", ""))).strip().lower()
        if speaker not in ROLES:
            raise Unusable(f"It has a message from “{speaker}”, which is not a system, user, assistant or tool.")
        if turn.get("weight") == 0 or turn.get("loss") is False:
            raise Unusable("It marks a reply as not to be learned, and Hone learns every reply.")
        said = turn.get("content", turn.get("value", turn.get("text")))
        if speaker.endswith("_call"):
            message = Message("assistant", calls=_calls(said))
        else:
            message = Message(
                ROLES[speaker], _content(said), _calls(turn.get("tool_calls") or turn.get("function_call"))
            )
        if messages and messages[-1].role == message.role != "tool":  # such as words, and then a call
            content = "\n\n".join(filter(None, [messages[-1].content, message.content]))
            messages[-1] = replace(message, content=content, calls=messages[-1].calls + message.calls)
        elif message.content or message.role != "system":
            messages.append(message)
    return messages

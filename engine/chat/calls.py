"""How tool calls are spelled in a reply: the model's own way, or a plain one for models that have none."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from engine.episode import Message, ToolCall

Schemas = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class CallFormat:
    start: str
    end: str  # empty when a call runs to the end of the reply
    read: Callable[[str, Schemas], Any]  # the text in between, to {name, arguments} or a list of them
    own_line: bool = False  # a marker that is an ordinary word counts only at the start of a line

    def parse(self, text: str, tools: Schemas, partial: bool = False) -> Message:
        """The reply as a message. With `partial`, whatever might still become a call is held back."""
        if not tools:
            return Message("assistant", text.strip())
        start = "\n" * self.own_line + self.start
        content, *pieces = ("\n" + text.lstrip()).split(start)
        calls: list[ToolCall] = []
        for position, piece in enumerate(pieces, 1):
            body, closed, rest = piece.partition(self.end) if self.end else (piece, "", "")
            if closed or not partial or position < len(pieces):
                calls += self._calls(body, tools)
                content += "\n" * self.own_line + rest
        if partial:
            content = content.removesuffix(
                next(start[:n] for n in range(len(start), -1, -1) if content.endswith(start[:n]))
            )
        return Message("assistant", content.strip(), tuple(calls))

    def _calls(self, body: str, tools: Schemas) -> list[ToolCall]:
        try:
            parsed = self.read(body, tools)
            calls = [
                ToolCall(c["name"], dict(c["arguments"])) for c in (parsed if isinstance(parsed, list) else [parsed])
            ]
            # Half a surrogate pair is valid JSON, but can be neither tokenised nor stored.
            json.dumps([[call.name.strip(), call.arguments] for call in calls], ensure_ascii=False).encode()
        except Exception:  # mlx-lm's parsers raise whatever they meet
            return [ToolCall("", {"text": body.strip()}, "the call could not be read")]
        return calls


def _read_plain(body: str, _: Schemas) -> dict[str, Any]:
    name, arguments = body.split(None, 1)
    return {"name": name, "arguments": json.loads(arguments)}


PLAIN = CallFormat("CALL ", "\n", _read_plain, own_line=True)


def write_plain(name: str, arguments: dict[str, Any]) -> str:
    return f"{PLAIN.start}{name} {json.dumps(arguments, ensure_ascii=False)}"


def describe_plain(tools: Schemas) -> str:
    lines = ["To use a tool, reply with only its line:"]
    for tool in (schema["function"] for schema in tools):
        properties = tool["parameters"]["properties"].items()
        arguments = {
            name: f"<{(isinstance(about, dict) and about.get('description')) or name}>" for name, about in properties
        }
        lines += [tool["description"], write_plain(tool["name"], arguments)]
    return "\n".join(lines)

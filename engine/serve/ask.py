"""A request and its reply, whichever API they came by."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from engine.envs.protocol import Tool
from engine.episode import Citation, Episode, Message, ToolCall
from engine.errors import HoneError


class Refusal(HoneError):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclass(frozen=True)
class Ask:
    api: str
    model: str
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    choice: str = "auto"  # none, required, or `=` and the name of the tool to call
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop: list[str] = field(default_factory=list)
    seed: int | None = None
    lead: str = ""  # the reply's opening words, which the client wrote


@dataclass(frozen=True)
class Done:
    text: str
    calls: tuple[ToolCall, ...]
    finish: Literal["stop", "length", "calls", "stop_string"]
    input_tokens: int
    output_tokens: int
    stop_string: str | None = None
    evidence: dict[str, str | Citation | None] | None = None  # a domain model's answer and citation


def for_client(text: str, calls: Sequence[ToolCall]) -> tuple[str, tuple[ToolCall, ...]]:
    """A call that cannot be read is shown as the text that it is."""
    unread = [call.arguments["text"] for call in calls if call.error]
    return "\n".join(filter(None, [text, *unread])), tuple(call for call in calls if not call.error)


Piece = str | Done  # more text, which is empty when there is only time to show, and at last the whole


@dataclass(frozen=True)
class Served:
    """A request that has ended, for the window to show."""

    time: datetime
    api: str
    model: str
    outcome: str
    seconds: float
    tokens: int
    messages: tuple[Message, ...]
    episode: Episode | None

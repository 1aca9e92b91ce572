"""The forms that a model fills in. It writes words and numbers into them, and never code."""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from engine.episode import Message

Schema = dict[str, Any]
# A conversation, a schema, and a seed or none for the likeliest. Gives None if the model does not finish.
Fill = Callable[[Sequence[Message], Schema, Sequence[int]], Awaitable[Any]]


def form(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def text(opening: str = "", most: int = 120, closing: str = "") -> Schema:
    """One line. The ends are patterns, and the closing one appears only there."""
    return {"type": "string", "pattern": rf'^{opening}[^"\\\n{closing}]{{1,{most}}}{closing}$'}


def shots(instructions: str, examples: Iterable[tuple[str, Any]], asked: str) -> list[Message]:
    """A small model follows examples far better than it follows instructions."""
    pairs = [
        (Message("user", given), Message("assistant", json.dumps(filled, ensure_ascii=False)))
        for given, filled in examples
    ]
    return [Message("system", instructions), *(message for pair in pairs for message in pair), Message("user", asked)]

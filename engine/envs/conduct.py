"""Penalties for how an agent behaved, whatever its task."""

import json
import zlib
from collections.abc import Sequence

from engine.envs.loop import call_problem
from engine.envs.protocol import Tool
from engine.episode import Message, Score, Stop

# English of this length deflates to 55% or more; text that goes round in circles, to far less.
DEGENERATE_BYTES = 60
DEGENERATE_RATIO = 0.4


def conduct(messages: Sequence[Message], stop: Stop, tools: Sequence[Tool], repeats: bool = True) -> list[Score]:
    """Only the penalties that apply. Where calls change things, there is reason to repeat one."""
    replies = [message for message in messages if message.role == "assistant"]
    calls = [call for reply in replies for call in reply.calls]
    broken = [problem for call in calls if (problem := call_problem(call, tools) if tools else call.error)]
    distinct = {" ".join(json.dumps([call.name, call.arguments], sort_keys=True).lower().split()) for call in calls}
    again = repeats * (len(calls) - len(distinct))
    penalties = [
        (again, "repeated_call", 0.1, f"It repeated an earlier call {again} time{'s' * (again != 1)}."),
        (broken, "bad_call", 0.1, f"A call could not be run: {next(iter(broken), '')}."),
        (any(is_degenerate(reply.content) for reply in replies), "degenerate", 0.2, "Its text repeats itself."),
        (stop == "turn_limit", "no_answer", 0.2, "It kept calling tools after it was asked for its answer."),
        (stop == "length", "no_answer", 0.2, "It ran out of tokens before it finished a reply."),
    ]
    return [Score(name, -1.0, weight, reason) for applies, name, weight, reason in penalties if applies]


def is_degenerate(text: str) -> bool:
    data = text.encode()
    return len(data) >= DEGENERATE_BYTES and len(zlib.compress(data)) < DEGENERATE_RATIO * len(data)

"""Anthropic's Messages API."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from engine.episode import Message, ToolCall
from engine.serve import wire
from engine.serve.ask import Ask, Done
from engine.serve.stream import Stream
from engine.serve.wire import Json, Loose

router = APIRouter(include_in_schema=False)

FINISH = {"stop": "end_turn", "stop_string": "stop_sequence", "length": "max_tokens", "calls": "tool_use"}
# Claude Code changes these in every request, which would defeat the prefix cache.
CHANGING = re.compile(r"^x-anthropic-billing-header:.*\n?|<total_tokens>.*?</total_tokens>", re.MULTILINE)


class Block(wire.Part):
    name: str = ""
    input: Json = Field(default={})
    content: str | list[wire.Part] | None = None


class Turn(Loose):
    role: Literal["system", "user", "assistant"]
    content: str | list[Block]

    def messages(self) -> Iterator[Message]:
        blocks = [Block(text=self.content)] if isinstance(self.content, str) else self.content
        yield from (Message("tool", wire.text_of(block.content)) for block in blocks if block.type == "tool_result")
        calls = tuple(ToolCall(block.name, block.input) for block in blocks if block.type == "tool_use")
        said = [
            block for block in blocks if block.type not in ("tool_result", "tool_use", "thinking", "redacted_thinking")
        ]
        if said or calls:
            text = wire.text_of(said)
            yield Message(self.role, CHANGING.sub("", text) if self.role == "system" else text, calls)


class Offered(Loose):
    name: str = ""
    description: str | None = None
    input_schema: Json | None = None


class Choice(Loose):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""


class Output(Loose):
    format: Json | None = None


class Counted(Loose):
    model: str = ""
    messages: list[Turn] = Field(min_length=1)
    system: str | list[Block] | None = None
    tools: list[Offered] | None = None
    tool_choice: Choice | None = None

    def ask(self, **settings: Any) -> Ask:
        turns, choice = [Turn(role="system", content=self.system or ""), *self.messages], self.tool_choice or Choice()
        messages = wire.conversation(message for turn in turns for message in turn.messages())
        lead = messages.pop().content if messages and messages[-1].role == "assistant" else ""
        # A tool with no schema is one that Anthropic's own servers run.
        tools = [
            wire.client_tool(t.name, t.description, t.input_schema)
            for t in self.tools or ()
            if t.input_schema is not None
        ]
        wanted = {"any": "required", "tool": f"={choice.name}"}.get(choice.type, choice.type)
        return Ask("Messages", self.model, messages, tools, wanted, lead=lead, **settings)


class Body(Counted):
    max_tokens: wire.Count
    temperature: wire.Temperature | None = None
    top_p: wire.Share | None = None
    top_k: int | None = Field(default=None, ge=0)
    stop_sequences: wire.Stops | None = None
    stream: bool | None = False
    output_config: Output | None = None


@router.get("/models")
async def models(request: Request) -> Json:
    names = await asyncio.to_thread(request.app.state.service.names)
    data = [{"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"} for name in names]
    return {
        "data": data,
        "has_more": False,
        "first_id": next(iter(names), None),
        "last_id": next(reversed(names), None),
    }


@router.post("/messages/count_tokens")
async def count_tokens(request: Request) -> Json:
    return {"input_tokens": await request.app.state.service.count_tokens((await wire.read(request, Counted)).ask())}


@router.post("/messages")
async def create(request: Request) -> Response:
    body = await wire.read(request, Body)
    wire.only_text(body.output_config.format if body.output_config else None)
    settings = body.model_dump(include={"max_tokens", "temperature", "top_p", "top_k"})
    answer = await wire.start(request, body.ask(stop=body.stop_sequences or [], **settings))
    head = {"id": wire.new_id("msg_"), "type": "message", "role": "assistant", "model": answer.model}
    if body.stream:
        frames = (wire.frame(event, event["type"]) async for event in _events(answer, head))
        return wire.streamed(frames, lambda refusal: wire.frame(wire.error_body("/anthropic", refusal), "error"))
    done = await answer.whole()
    content = [{"type": "text", "text": done.text}] * bool(done.text) + [_use(call) for call in done.calls]
    return wire.whole({**head, "content": content, **_ending(done), "usage": _usage(done), "hone": done.evidence})


async def _events(answer: Stream, head: Json) -> AsyncIterator[Json]:
    usage, begun = {"input_tokens": answer.prompt_tokens, "output_tokens": 0}, False
    message: Json = {**head, "content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
    yield {"type": "message_start", "message": message}
    async for piece in answer.pieces():
        if isinstance(piece, Done):
            done = piece
        elif not piece:
            yield {"type": "ping"}
        else:
            if not begun:
                yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
            begun = True
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    if begun:
        yield {"type": "content_block_stop", "index": 0}
    for index, call in enumerate(done.calls, begun):
        delta = {"type": "input_json_delta", "partial_json": call.as_json()["function"]["arguments"]}
        yield {"type": "content_block_start", "index": index, "content_block": {**_use(call), "input": {}}}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": _ending(done), "usage": _usage(done), "hone": done.evidence}
    yield {"type": "message_stop"}


def _use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": wire.new_id("toolu_"), "name": call.name, "input": call.arguments}


def _ending(done: Done) -> Json:
    return {"stop_reason": FINISH[done.finish], "stop_sequence": done.stop_string}


def _usage(done: Done) -> Json:
    return {"input_tokens": done.input_tokens, "output_tokens": done.output_tokens}

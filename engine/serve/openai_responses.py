"""OpenAI's Responses API, without its stored state."""

import time
from collections.abc import AsyncIterator, Iterator
from itertools import count
from typing import Literal

from fastapi import APIRouter, Request, Response

from engine.envs.protocol import Tool
from engine.episode import Message, ToolCall
from engine.serve import wire
from engine.serve.ask import Ask, Done, Refusal
from engine.serve.stream import Stream
from engine.serve.wire import Json, Loose

router = APIRouter(include_in_schema=False)


class Item(Loose):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: str | list[wire.Part] | None = None
    name: str = ""
    arguments: str = ""
    input: str = ""
    output: str | list[wire.Part] = ""

    def messages(self) -> Iterator[Message]:
        match self.type:
            case "message":
                yield Message("system" if self.role == "developer" else self.role, wire.text_of(self.content))
            case "function_call":
                yield Message("assistant", calls=(wire.past_call(self.name, self.arguments),))
            case "custom_tool_call":
                yield Message("assistant", calls=(ToolCall(self.name, {"input": self.input}),))
            case "function_call_output" | "custom_tool_call_output":
                yield Message("tool", wire.text_of(self.output))
            case "item_reference":
                raise Refusal(400, "Hone stores no items to refer to. Send the whole conversation as input.")


class Offered(Loose):
    type: str
    name: str = ""
    description: str | None = None
    parameters: Json | None = None

    def tool(self) -> Tool:
        if self.type == "custom":  # takes free text
            return Tool(self.name, self.description or "", {"input": "text"})
        return wire.client_tool(self.name, self.description, self.parameters)


class Format(Loose):
    format: Json | None = None


class Body(Loose):
    model: str = ""
    input: str | list[Item]
    instructions: str | None = None
    tools: list[Offered] | None = None
    tool_choice: Literal["auto", "none", "required"] | Offered | None = None
    max_output_tokens: wire.Count | None = None
    temperature: wire.Temperature | None = None
    top_p: wire.Share | None = None
    stream: bool | None = False
    text: Format | None = None
    previous_response_id: str | None = None
    conversation: str | Json | None = None

    def ask(self) -> Ask:
        if self.previous_response_id or self.conversation:
            raise Refusal(
                400, "Hone stores no responses, so previous_response_id cannot work. Send the whole conversation."
            )
        wire.only_text(self.text.format if self.text else None)
        items, choice = (
            [Item(content=self.input)] if isinstance(self.input, str) else self.input,
            self.tool_choice or "auto",
        )
        said = [message for item in items for message in item.messages()]
        return Ask(
            "Responses",
            self.model,
            wire.conversation([Message("system", self.instructions or ""), *said]),
            [tool.tool() for tool in self.tools or () if tool.type in ("function", "custom")],  # the rest run at OpenAI
            choice if isinstance(choice, str) else f"={choice.name}",
            self.max_output_tokens,
            self.temperature,
            self.top_p,
        )


@router.post("/responses")
async def respond(request: Request) -> Response:
    body = await wire.read(request, Body)
    events, numbers = _events(await wire.start(request, body.ask()), body), count()
    if not body.stream:
        return wire.whole([event async for event in events][-1]["response"])

    def frame(event: Json) -> bytes:
        return wire.frame({**event, "sequence_number": next(numbers)}, event["type"])

    return wire.streamed(
        (frame(event) async for event in events),
        lambda refusal: frame({"type": "error", "code": refusal.code, "message": str(refusal), "param": None}),
    )


async def _events(answer: Stream, body: Body) -> AsyncIterator[Json]:
    response = {
        **body.model_dump(include={"instructions", "max_output_tokens", "temperature", "top_p"}),
        **{"id": wire.new_id("resp_"), "object": "response", "created_at": int(time.time())},
        **{"model": answer.model, "status": "in_progress", "output": [], "error": None},
        **{"tools": [tool.model_dump(exclude_none=True) for tool in body.tools or ()], "tool_choice": "auto"},
        "parallel_tool_calls": True,
    }
    message = {
        "id": wire.new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "status": "in_progress",
        "content": [],
    }
    place, begun = {"item_id": message["id"], "output_index": 0, "content_index": 0}, False
    yield {"type": "response.created", "response": response}
    yield {"type": "response.in_progress", "response": response}
    async for piece in answer.pieces():
        if not begun and (not piece.calls if isinstance(piece, Done) else piece):
            begun = True
            yield {"type": "response.output_item.added", "output_index": 0, "item": message}
            yield {"type": "response.content_part.added", **place, "part": _part("")}
        if isinstance(piece, Done):
            done = piece
        elif piece:
            yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
        else:
            yield {"type": "response.in_progress", "response": response}

    status, output = "incomplete" if done.finish == "length" else "completed", []
    if begun:
        output.append({**message, "status": status, "content": [_part(done.text)]})
        yield {"type": "response.output_text.done", **place, "text": done.text, "logprobs": []}
        yield {"type": "response.content_part.done", **place, "part": _part(done.text)}
        yield {"type": "response.output_item.done", "output_index": 0, "item": output[0]}
    for call in done.calls:
        for event in _call_events(call, any(t.name == call.name and t.type == "custom" for t in body.tools or ())):
            yield {**event, "output_index": len(output)}
        output.append(event["item"])
    usage = {
        "input_tokens": done.input_tokens,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": done.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": done.input_tokens + done.output_tokens,
    }
    why = {"reason": "max_output_tokens"} if done.finish == "length" else None
    ending = {"status": status, "incomplete_details": why, "output": output, "usage": usage, "hone": done.evidence}
    yield {"type": f"response.{status}", "response": response | ending}


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _call_events(call: ToolCall, custom: bool) -> Iterator[Json]:
    kind, key = ("custom_tool_call", "input") if custom else ("function_call", "arguments")
    text = str(call.arguments.get("input", "")) if custom else call.as_json()["function"]["arguments"]
    item = {"id": wire.new_id("fc_"), "type": kind, "call_id": wire.new_id("call_"), "name": call.name}
    yield {"type": "response.output_item.added", "item": {**item, key: "", "status": "in_progress"}}
    yield {"type": f"response.{kind}_{key}.delta", "item_id": item["id"], "delta": text}
    yield {"type": f"response.{kind}_{key}.done", "item_id": item["id"], "name": call.name, key: text}
    yield {"type": "response.output_item.done", "item": {**item, key: text, "status": "completed"}}

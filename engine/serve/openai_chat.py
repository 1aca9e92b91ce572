"""OpenAI's models and chat completions."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from engine.episode import Message
from engine.serve import wire
from engine.serve.ask import Ask, Done
from engine.serve.stream import Stream
from engine.serve.wire import Json, Loose

router = APIRouter(include_in_schema=False)

FINISH = {"stop": "stop", "stop_string": "stop", "length": "length", "calls": "tool_calls"}


class Function(Loose):
    name: str
    description: str | None = None
    parameters: Json | None = None
    arguments: str | Json = ""


class Wrapped(Loose):
    """A tool, a call to it, or the choice of it."""

    function: Function


class Turn(Loose):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[wire.Part] | None = None
    tool_calls: list[Wrapped] | None = None

    def message(self) -> Message:
        calls = tuple(wire.past_call(call.function.name, call.function.arguments) for call in self.tool_calls or ())
        return Message("system" if self.role == "developer" else self.role, wire.text_of(self.content), calls)


class Body(Loose):
    model: str = ""
    messages: list[Turn] = Field(min_length=1)
    tools: list[Wrapped] | None = None
    tool_choice: Literal["auto", "none", "required"] | Wrapped | None = None
    max_tokens: wire.Count | None = None
    max_completion_tokens: wire.Count | None = None
    temperature: wire.Temperature | None = None
    top_p: wire.Share | None = None
    top_k: int | None = Field(default=None, ge=0)
    stop: wire.Stops | str | None = None
    seed: int | None = None
    stream: bool | None = False
    stream_options: Json | None = None
    response_format: Json | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None

    def ask(self) -> Ask:
        wire.only_text(self.response_format)
        functions, choice = [tool.function for tool in self.tools or ()], self.tool_choice or "auto"
        return Ask(
            "Chat",
            self.model,
            wire.conversation(turn.message() for turn in self.messages),
            [wire.client_tool(function.name, function.description, function.parameters) for function in functions],
            choice if isinstance(choice, str) else f"={choice.function.name}",
            self.max_completion_tokens or self.max_tokens,
            self.temperature,
            self.top_p,
            self.top_k,
            [self.stop] if isinstance(self.stop, str) else self.stop or [],
            self.seed,
        )


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "hone"}


@router.get("/models")
async def models(request: Request) -> Json:
    return {
        "object": "list",
        "data": [_model(name) for name in await asyncio.to_thread(request.app.state.service.names)],
    }


@router.get("/models/{name:path}")
async def model(request: Request, name: str) -> Json:
    await asyncio.to_thread(request.app.state.service.find, name)
    return _model(name)


@router.post("/chat/completions")
async def complete(request: Request) -> Response:
    body = await wire.read(request, Body)
    answer = await wire.start(request, body.ask())
    head = {"id": wire.new_id("chatcmpl-"), "created": int(time.time()), "model": answer.model}
    if body.stream:
        frames = _frames(answer, head, bool((body.stream_options or {}).get("include_usage")))
        return wire.streamed(frames, lambda refusal: wire.frame(wire.error_body("", refusal)))
    done = await answer.whole()
    message = {"role": "assistant", "content": done.text or (None if done.calls else ""), "refusal": None}
    calls = {"tool_calls": _calls(done)} if done.calls else {}
    choice = {"index": 0, "message": message | calls, "finish_reason": FINISH[done.finish], "logprobs": None}
    return wire.whole(
        {**head, "object": "chat.completion", "choices": [choice], "usage": _usage(done), "hone": done.evidence}
    )


async def _frames(answer: Stream, head: Json, with_usage: bool) -> AsyncIterator[bytes]:
    head = {**head, "object": "chat.completion.chunk"}

    def chunk(delta: Json, finish: str | None = None, **more: object) -> bytes:
        return wire.frame({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more})

    yield chunk({"role": "assistant", "content": ""})
    async for piece in answer.pieces():
        if isinstance(piece, str):
            yield chunk({"content": piece})
            continue
        for index, call in enumerate(_calls(piece)):
            yield chunk({"tool_calls": [{"index": index, **call}]})
        yield chunk({}, FINISH[piece.finish], hone=piece.evidence)
        if with_usage:
            yield wire.frame({**head, "choices": [], "usage": _usage(piece)})
    yield b"data: [DONE]\n\n"


def _calls(done: Done) -> list[Json]:
    return [{"id": wire.new_id("call_"), **call.as_json()} for call in done.calls]


def _usage(done: Done) -> Json:
    total = done.input_tokens + done.output_tokens
    return {"prompt_tokens": done.input_tokens, "completion_tokens": done.output_tokens, "total_tokens": total}

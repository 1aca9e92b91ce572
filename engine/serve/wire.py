"""What the wire formats have in common."""

import secrets
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Annotated, Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json, to_json

from engine.envs.protocol import Tool
from engine.episode import Message, ToolCall
from engine.errors import InputError, Missing, describe
from engine.serve.ask import Ask, Refusal
from engine.serve.stream import Stream

Json = dict[str, Any]
Body = TypeVar("Body", bound=BaseModel)
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Temperature = Annotated[float, Field(ge=0, le=2)]
Stops = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=16)]

ANTHROPIC_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
}


class Loose(BaseModel):
    """Clients send fields that mean nothing to a local model."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class Part(Loose):
    type: str = "text"
    text: str = ""


def text_of(content: str | Iterable[Part] | None) -> str:
    if isinstance(content, str) or content is None:
        return content or ""
    for part in content:
        if part.type not in ("text", "input_text", "output_text"):
            raise Refusal(400, f"Hone's models read only text, and the request holds a part of type “{part.type}”.")
    return "\n".join(part.text for part in content)


def conversation(messages: Iterable[Message]) -> list[Message]:
    """Templates take one system message, first; and a reply's text and calls as one message."""
    system, rest = [], list[Message]()
    for message in messages:
        if message.role == "system":
            system.append(message.content)
        elif rest and rest[-1].role == message.role == "assistant":
            text = "\n".join(filter(None, [rest[-1].content, message.content]))
            rest[-1] = Message("assistant", text, rest[-1].calls + message.calls)
        else:
            rest.append(message)
    return [Message("system", "\n\n".join(filter(None, system))), *rest] if any(system) else rest


def client_tool(name: str, description: str | None, schema: Json | None) -> Tool:
    schema = {"type": "object", "properties": {}, **(schema or {})}
    if not isinstance(schema["properties"], dict):
        raise Refusal(400, f"The properties of the tool {name} must be a JSON object.")
    return Tool(name, description or "", {}, schema)


def past_call(name: str, arguments: str | Json) -> ToolCall:
    try:
        return ToolCall(name, dict(from_json(arguments or "{}") if isinstance(arguments, str) else arguments))
    except (ValueError, TypeError):
        raise Refusal(400, f"The arguments of an earlier call to {name} are not a JSON object.") from None


def only_text(wanted: Json | None) -> None:
    if wanted and wanted.get("type", "text") != "text":
        raise Refusal(400, "Hone cannot hold a reply to a JSON format. Ask for it in the prompt, or use a tool.")


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def problem(errors: Iterable[Any]) -> str:
    """The most specific of Pydantic's complaints, without its names for the members of a union."""
    error = max(errors, key=lambda one: len(one["loc"]))
    place = ".".join(str(part) for part in error["loc"] if "[" not in str(part))
    return f"{place or 'The request body'}: {error['msg']}."


async def read(request: Request, kind: type[Body]) -> Body:
    try:
        return kind.model_validate_json(await request.body())
    except ValidationError as error:
        raise Refusal(400, problem(error.errors())) from None


async def start(request: Request, ask: Ask) -> Stream:
    return await request.app.state.service.answer(ask, request.state.exits)


def whole(body: Any, status: int = 200) -> Response:
    return Response(to_json(body), status, media_type="application/json")


def frame(body: Any, event: str = "") -> bytes:
    return f"event: {event}\n".encode() * bool(event) + b"data: " + to_json(body) + b"\n\n"


def streamed(frames: AsyncIterator[bytes], failure: Callable[[Refusal], bytes]) -> Response:
    async def guarded() -> AsyncIterator[bytes]:
        try:
            async for one in frames:
                yield one
        except Exception as error:  # too late for a status
            yield failure(as_refusal(error))

    return StreamingResponse(guarded(), media_type="text/event-stream", headers={"Cache-Control": "no-cache"})


def as_refusal(error: Exception) -> Refusal:
    status = 404 if isinstance(error, Missing) else 400 if isinstance(error, InputError) else 500
    return error if isinstance(error, Refusal) else Refusal(status, describe(error))


def error_body(path: str, refusal: Refusal) -> Json:
    """In the shape of the API that the path belongs to."""
    if path.startswith("/anthropic"):
        kind = ANTHROPIC_ERRORS.get(refusal.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": str(refusal)}}
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}}

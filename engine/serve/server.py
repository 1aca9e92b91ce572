"""The one server. It runs on the engine's loop, beside whatever is training."""

import asyncio
import errno
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from engine.episode import Message
from engine.errors import HoneError, InputError
from engine.planning.preflight import check_machine
from engine.serve import anthropic, assistant, control, games, openai_chat, openai_responses, wire
from engine.serve.ask import Refusal, Served
from engine.serve.guard import Guard, api_token, is_loopback
from engine.serve.service import Service
from engine.studio import Studio

CLOSING_SECONDS = 5  # that open requests get to finish


def make_app(service: Service) -> FastAPI:
    app = model_app(service)
    app.state.downloads, app.state.games = {}, {}
    for router in (control.router, games.router, assistant.router):
        app.include_router(router, responses={"4XX": {"description": "`{error: {message}}` names the cause."}})
    for path in ("/", "/anthropic", "/anthropic/"):  # clients probe these
        app.add_api_route(path, control.health, methods=["GET", "HEAD"], include_in_schema=False)
    return app


def model_app(service: object) -> FastAPI:
    """The wire formats alone, answered by the service or by an episode's door."""
    # No documentation pages: they would load scripts from the internet. No telemetry, whatever the environment says.
    app = FastAPI(
        title="Hone",
        version=version("hone-studio"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False},
    )
    app.state.service = service
    for prefix in ("/v1", "/openai/v1"):
        app.include_router(openai_chat.router, prefix=prefix)
        app.include_router(openai_responses.router, prefix=prefix)
    for prefix in ("/anthropic/v1", "/anthropic/v1/v1"):  # its SDK adds /v1 to a base URL that often has one
        app.include_router(anthropic.router, prefix=prefix)
    for kind in (HoneError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, f"{error.detail}: {request.method} {request.url.path}")
    elif isinstance(error, RequestValidationError):
        error = Refusal(400, wire.problem(error.errors()))
    refusal = wire.as_refusal(error)
    if refusal.status < 500 and request.method == "POST" and not request.url.path.startswith("/api/"):
        why = (Message("assistant", f"{refusal.status}: {refusal}"),)
        request.app.state.service.note(Served(datetime.now(UTC), "–", request.url.path, "Refused", 0, 0, why, None))
    return wire.whole(wire.error_body(request.url.path, refusal), refusal.status)


@dataclass(frozen=True)
class Server:
    url: str
    service: Service
    uvicorn: uvicorn.Server
    running: asyncio.Task[None]

    async def close(self) -> None:
        self.service.close()
        self.uvicorn.should_exit = True
        await self.running


async def open_server(studio: Studio, host: str, port: int, default_model: str) -> Server:
    check_machine(await studio.machine()).refuse_failures()
    service, six = Service(studio, default_model), ":" in host
    if default_model:
        try:
            await asyncio.to_thread(service.find, default_model)
        except Refusal as refusal:
            raise InputError(str(refusal)) from None
    app = Guard(make_app(service), api_token(), is_loopback(host))
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if six else socket.AF_INET)
    except OSError as error:
        taken = "something is listening there already, perhaps Hone; choose another port"
        cause = (
            taken
            if error.errno == errno.EADDRINUSE
            else error.strerror.partition(" (")[0].lower()
            if error.strerror
            else error
        )
        raise InputError(f"Cannot listen on {host}:{port}: {cause}.") from None
    url = f"http://{f'[{host}]' if six else host}:{listener.getsockname()[1]}"
    return Server(url, service, *start_uvicorn(app, listener))


def start_uvicorn(app: Guard, listener: socket.socket) -> tuple[uvicorn.Server, asyncio.Task[None]]:
    settings = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=CLOSING_SECONDS,
        log_config=None,
        access_log=False,
        server_header=False,
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a token would wait for the next
    server = uvicorn.Server(settings)
    return server, asyncio.create_task(server.serve([listener]))

"""The one server. It runs on the engine's loop, beside whatever is training."""

import asyncio
import os
import socket
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from engine.errors import HoneError, InputError
from engine.planning.preflight import check_machine
from engine.serve import anthropic, control, openai_chat, openai_responses, wire
from engine.serve.ask import Refusal
from engine.serve.guard import Guard, api_token, is_loopback
from engine.serve.service import Service

CLOSING_SECONDS = 1  # that open requests get to finish


def make_app(service: Service) -> FastAPI:
    # No documentation pages: they would load scripts from the internet.
    app = FastAPI(
        title="Hone", version=version("hone-studio"), openapi_url="/api/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.service, app.state.downloads = service, {}
    app.include_router(control.router)
    for prefix in ("/v1", "/openai/v1"):
        app.include_router(openai_chat.router, prefix=prefix)
        app.include_router(openai_responses.router, prefix=prefix)
    for prefix in ("/anthropic/v1", "/anthropic/v1/v1"):  # its SDK adds /v1 to a base URL that often has one
        app.include_router(anthropic.router, prefix=prefix)
    for path in ("/", "/anthropic", "/anthropic/"):  # clients probe these
        app.add_api_route(path, control.health, methods=["GET", "HEAD"], include_in_schema=False)
    for kind in (HoneError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, f"{error.detail}: {request.method} {request.url.path}")
    elif isinstance(error, RequestValidationError):
        error = Refusal(400, wire.problem(error.errors()))
    refusal = wire.as_refusal(error)
    return wire.whole(wire.error_body(request.url.path, refusal), refusal.status)


class Server(uvicorn.Server):
    def __init__(self, service: Service, host: str) -> None:
        app = Guard(make_app(service), api_token(), is_loopback(host))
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
        super().__init__(settings)
        self.service, self.host, self.url = service, host, ""

    async def open(self, port: int) -> None:
        check_machine(await self.service.studio.machine()).refuse_failures()
        six = ":" in self.host
        try:
            listener = socket.create_server((self.host, port), family=socket.AF_INET6 if six else socket.AF_INET)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
            raise InputError(
                f"Cannot listen on {self.host}:{port}: {cause.lower()}. Is Hone serving already?"
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a token would wait for the next
        self.url = f"http://{f'[{self.host}]' if six else self.host}:{listener.getsockname()[1]}"
        self._running = asyncio.create_task(self.serve([listener]))
        self._running.add_done_callback(lambda _: listener.close())

    async def close(self) -> None:
        self.should_exit = True
        await self._running

"""What every request passes first: who may ask, how much they may send, and whether they are still there."""

import asyncio
import ipaddress
import os
import secrets
from contextlib import ExitStack, suppress
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from engine.paths import data_dir
from engine.serve import wire
from engine.serve.ask import Refusal

MAX_BODY_MB = 8
BODY_SECONDS = 30


def token_path() -> Path:
    return data_dir() / "api-token"


def api_token() -> str:
    """Made on first use, for the user's eyes only. Deleting the file makes a new one."""
    data_dir().mkdir(parents=True, exist_ok=True)
    with open(token_path(), "a+", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.seek(0)
        if not (token := file.read().strip()):
            file.write(token := f"hone-{secrets.token_urlsafe(24)}")
    return token


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str, local: bool) -> None:
        self.app, self.token, self.local = app, token, local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._admit(scope, Headers(scope=scope))
            messages = await _body(receive)
        except Refusal as refusal:
            await wire.whole(wire.error_body(scope["path"], refusal), refusal.status)(scope, receive, send)
            return
        gone = asyncio.ensure_future(receive())  # after the body, only a disconnect or the response's end can come

        async def replay() -> Message:
            return messages.pop(0) if messages else await asyncio.shield(gone)

        MutableHeaders(scope=scope)["content-type"] = "application/json"  # every body is; `curl -d` says otherwise
        with ExitStack() as exits:
            scope.setdefault("state", {})["exits"] = exits
            work = asyncio.ensure_future(self.app(scope, replay, send))
            exits.callback(gone.cancel)
            exits.callback(work.cancel)
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()

    def _admit(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "")
        # A web page can point a name of its own at 127.0.0.1, but cannot choose these two headers.
        if self.local and not is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
            raise Refusal(403, "Hone answers only to 127.0.0.1 and localhost, and the Host header names neither.")
        if headers.get("origin", f"http://{host}") != f"http://{host}" or headers.get("sec-fetch-site") == "cross-site":
            raise Refusal(403, "Hone does not answer web pages from another origin.")
        changes = scope["path"].startswith("/api/") and scope["method"] not in ("GET", "HEAD")
        changes |= scope["path"].startswith("/api/assistant")  # what the user has said is theirs even to read
        keys = (headers.get("authorization", "").rpartition(" ")[2], headers.get("x-api-key", ""))
        if (changes or not self.local) and not any(
            secrets.compare_digest(k.encode(), self.token.encode()) for k in keys
        ):
            message = "This needs the token in the data folder's api-token file, as Authorization: Bearer TOKEN."
            raise Refusal(401, message, "invalid_api_key")
        _check_size(int(headers.get("content-length", 0)))


def _check_size(size: int) -> None:
    if size > MAX_BODY_MB * 2**20:
        raise Refusal(413, f"The request is larger than the limit of {MAX_BODY_MB} MB.")


async def _body(receive: Receive) -> list[Message]:
    messages, size = list[Message](), 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while not messages or messages[-1].get("more_body"):
                messages.append(await receive())
                _check_size(size := size + len(messages[-1].get("body", b"")))
    except TimeoutError:
        raise Refusal(408, f"The request's body did not arrive within {BODY_SECONDS} seconds.") from None
    return messages

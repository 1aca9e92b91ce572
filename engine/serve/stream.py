"""The one internal stream: a reply as it is written. Whole replies are the same stream, read to its end."""

import asyncio
from collections.abc import AsyncIterator

from engine.errors import InputError, describe
from engine.serve.ask import Done, Piece, Refusal

HEARTBEAT_SECONDS = 5  # clients give up on a silent stream, and a long prompt takes longer than that to read


class Stream:
    def __init__(self, model: str, prompt_tokens: int = 0) -> None:
        self.model, self.prompt_tokens = model, prompt_tokens
        self._pieces: asyncio.Queue[Piece | Exception] = asyncio.Queue()

    def add(self, text: str) -> None:
        if text:
            self._pieces.put_nowait(text)

    def end(self, ending: Done | Exception) -> None:
        self._pieces.put_nowait(ending)

    async def pieces(self) -> AsyncIterator[Piece]:
        piece: Piece | Exception = ""
        while not isinstance(piece, Done):
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    piece = await self._pieces.get()
            except TimeoutError:
                piece = ""
            if isinstance(piece, Exception):
                raise Refusal(400 if isinstance(piece, InputError) else 500, describe(piece)) from piece
            yield piece

    async def whole(self) -> Done:
        return [piece async for piece in self.pieces() if isinstance(piece, Done)][0]  # noqa: RUF015

"""A loaded model, as the event loop sees it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from engine.chat.renderer import Renderer
from engine.model.device import is_out_of_memory
from engine.model.network import Network

T = TypeVar("T")


class Call(Protocol):
    """Runs a short job on the model thread."""

    def __call__(self, work: Callable[..., T], *args: Any) -> Awaitable[T]: ...


@dataclass(frozen=True)
class Model:
    network: Network  # only ever touched through `call`
    renderer: Renderer
    call: Call
    urgent: Call  # goes ahead even while the run is paused
    context: int
    name: str = ""  # a Hugging Face id or a folder

    async def within_memory(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Tries again with smaller batches for as long as the device runs out of memory."""
        while True:
            try:
                return await attempt()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            await self.call(self.network.make_room)  # out here, so that the traceback has let go of its arrays

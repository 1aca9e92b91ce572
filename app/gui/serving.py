"""The API's switch, which the API page and the menu bar both show."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.gui.bridge import Bridge
from engine.serve.address import HOST, PORT

if TYPE_CHECKING:
    from engine.studio import Studio


class Serving(QObject):
    changed = Signal()
    served = Signal()  # a request has ended

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.bridge, self.wanted, self.url, self.port = bridge, False, "", PORT

    def switch(self, on: bool) -> None:
        async def work(studio: "Studio") -> str:
            if not on:
                await studio.stop_serving()
                return ""
            server = await studio.serve(HOST, self.port)
            server.service.on_served = lambda: self.bridge.post(self.served.emit)
            return server.url

        def show(url: str) -> None:
            self.url, self.wanted = url, bool(url)
            self.changed.emit()

        def fail(error: BaseException) -> None:
            show("")
            self.bridge.failed.emit(error)

        self.wanted = on
        self.changed.emit()
        self.bridge.ask(work, show, otherwise=fail)

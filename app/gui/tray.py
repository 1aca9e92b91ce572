"""The menu-bar item: what is training, a few commands, and a notification at the end."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from app.gui.theme import picture
from engine import events

if TYPE_CHECKING:
    from app.gui.window import Window


class Tray(QSystemTrayIcon):
    def __init__(self, window: "Window") -> None:
        icon = picture("menu-bar")
        icon.setIsMask(True)  # a template image, which macOS recolours for a dark menu bar
        super().__init__(icon, window)
        self.window, self.menu = window, QMenu(window)
        self.status = self.menu.addAction("")
        self.status.setEnabled(False)
        self.menu.addSeparator()
        self.menu.addAction("Open Hone", window.bring_forward)
        self.menu.addAction("Open Playground", window.open_playground)
        self.menu.addSeparator()
        self.menu.addAction("Start a Run…", lambda: window.open("New Run"))
        self.pause = self.menu.addAction("Pause", lambda: window.pause(self._active()))
        self.menu.addSeparator()
        self.serve = self.menu.addAction("Serve Models")
        self.serve.setCheckable(True)
        self.serve.triggered.connect(window.serving.switch)
        window.serving.changed.connect(self._show_status)
        self.menu.addSeparator()
        self.menu.addAction("Quit Hone", window.quit)
        self.setContextMenu(self.menu)
        self.messageClicked.connect(lambda: window.open("Run"))
        window.bridge.run_event.connect(self._hear)
        self._show_status()

    def _active(self) -> str:
        return next(iter(self.window.bridge.live), "")

    def _hear(self, run_id: str, event: events.Event) -> None:
        self._show_status()
        if isinstance(event, events.Ended) and event.status != "cancelled":
            self.window.bridge.read(
                lambda studio: studio.store.report(run_id),
                lambda report: self.showMessage(f"{report.name}: {report.status}", report.error or report.gate.reason),
            )

    def _show_status(self) -> None:
        runs = self.window.bridge.live
        live = runs.get(self._active())
        text = f"{live}{f' ({len(runs) - 1} queued)' if len(runs) > 1 else ''}" if live else "Not training"
        self.status.setText(text)
        self.serve.setChecked(self.window.serving.wanted)
        self.serve.setText(f"Serve Models at {url}" if (url := self.window.serving.url) else "Serve Models")
        self.setToolTip(f"Hone: {text}")
        self.pause.setEnabled(bool(live and live.state in ("working", "paused")))
        self.pause.setText("Continue" if live and live.state == "paused" else "Pause")

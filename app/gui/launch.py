"""Starting the app, once: a second launch raises the first."""

import hashlib
import os
import signal
import sys
from pathlib import Path

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtNetwork import QLocalServer, QLocalSocket
from PySide6.QtWidgets import QApplication

from app.gui.bridge import Bridge
from app.gui.widgets.basics import having
from app.gui.window import Window
from engine.errors import InputError
from engine.paths import data_dir

SWITCH_SECONDS = 0.001  # the model thread hands the interpreter back sooner, so the window stays fluid


class Application(QApplication):
    opened = Signal(Path)  # a document, by a double click in the Finder or a drop on the Dock icon

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent):
            self.opened.emit(Path(event.file()))
        return super().event(event)


def launch() -> int:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise InputError("There is no display to open the window on. `hone train` does the same work in a terminal.")
    app = having(Application(["Hone"]), applicationName="Hone", quitOnLastWindowClosed=False)
    name = "hone-" + hashlib.sha256(bytes(data_dir())).hexdigest()[:16]
    first = QLocalSocket()
    first.connectToServer(name)
    if first.waitForConnected(500):
        return 0
    QLocalServer.removeServer(name)  # left behind by a crash
    server = QLocalServer(app, socketOptions=QLocalServer.SocketOption.UserAccessOption)
    server.listen(name)

    sys.setswitchinterval(SWITCH_SECONDS)
    window = Window(Bridge())

    def second_launch() -> None:
        server.nextPendingConnection().deleteLater()
        window.bring_forward()

    def dock_click(state: Qt.ApplicationState) -> None:
        if sys.platform == "darwin" and state == Qt.ApplicationState.ApplicationActive and not app.activeWindow():
            window.show()

    server.newConnection.connect(second_launch)
    app.applicationStateChanged.connect(dock_click)
    app.opened.connect(window.open_path)
    app.aboutToQuit.connect(window.shut_down)
    sys.excepthook = lambda _, error, __: window.bridge.failed.emit(error)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: QTimer.singleShot(0, app.exit))  # queued, in case the loop has yet to start
    heartbeat = QTimer(app, interval=300)  # Python sees a signal only while Python is running
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start()
    window.show()
    return app.exec()

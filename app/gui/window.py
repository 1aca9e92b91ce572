"""The main window: a sidebar, the pages, and the run that they are all looking at."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QSettings, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QListWidget, QMainWindow, QMessageBox, QStackedWidget, QSystemTrayIcon

from app.gui import dialogs, theme
from app.gui.bridge import Bridge
from app.gui.menus import add_menus
from app.gui.serving import Serving
from app.gui.tray import Tray
from app.gui.widgets.basics import delayed, having, holder, row
from engine import events, mac
from engine.episode import Split, Stage
from engine.report import Report
from engine.settings import home

# name: (module, icon). A page is imported and built when first opened, so that the window appears at once.
PAGES = {
    "New Run": ("new_run", "plus-circle"),
    "Run": ("run", "chart-line-up"),
    "Runs": ("runs", "clock-counter-clockwise"),
    "Traces": ("traces", "list-bullets"),
    "Playground": ("playground", "chats"),
    "Models": ("models", "cube"),
    "Packs": ("packs", "books"),
    "API": ("api", "code"),
    "Chat": ("chat", "chat-circle-text"),
    "Improve": ("improve", "arrows-clockwise"),
    "Agents": ("agents", "terminal-window"),
    "Tools": ("tools", "wrench"),
}
POLL_MILLISECONDS = 3000


class Window(QMainWindow):
    runs_updated = Signal()  # the list of runs, or which one is current

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        having(self, windowTitle="Hone", windowIcon=theme.picture("hone"), acceptDrops=True)
        self.bridge = bridge
        self.serving = Serving(bridge, self)
        self.runs: list[Report] = []
        self.run_id = ""
        self.built: dict[str, Any] = {}
        self.playground: Any = None
        self.remembered = QSettings(str(home() / "window.ini"), QSettings.Format.IniFormat)
        self.sidebar, self.pages = having(QListWidget(), objectName="sidebar", accessibleName="Pages"), QStackedWidget()
        self.sidebar.addItems(list(PAGES))
        self.sidebar.setIconSize(QSize(18, 18))
        self.sidebar.setFixedWidth(170)
        self.sidebar.setAttribute(Qt.WidgetAttribute.WA_MacShowFocusRect, False)
        self.setCentralWidget(holder(row(self.sidebar, self.pages, grow=self.pages, spacing=0)))
        self._restyle()
        self.sidebar.currentTextChanged.connect(lambda name: self.pages.setCurrentWidget(self.page(name)))
        self.sidebar.setCurrentRow(0)
        add_menus(self, PAGES)
        self.tray = Tray(self)
        self.tray.setVisible(QSystemTrayIcon.isSystemTrayAvailable())
        self.setMinimumSize(1020, 620)
        self.resize(1240, 800)
        self.restoreGeometry(self.remembered.value("main", b""))  # type: ignore[arg-type]
        self._poll = delayed(self, POLL_MILLISECONDS, self._look_for_others)
        bridge.failed.connect(self.show_exception)
        bridge.run_event.connect(self._hear)
        bridge.runs_changed.connect(self._list_runs)
        self._list_runs()
        bridge.ask(lambda studio: studio.recover(), self._offer_to_resume)

    def page(self, name: str) -> Any:
        if name not in self.built:
            module = import_module(f"app.gui.pages.{PAGES[name][0]}")
            self.built[name] = getattr(module, f"{name.replace(' ', '')}Page")(self)
            self.built[name].setAccessibleName(name)
            self.pages.addWidget(self.built[name])
        return self.built[name]

    def open(self, name: str, run_id: str = "") -> Any:
        if run_id:
            self.choose_run(run_id)
        self.sidebar.setCurrentRow(list(PAGES).index(name))
        self.bring_forward()
        return self.page(name)

    def choose_run(self, run_id: str) -> None:
        self.run_id = run_id
        self.runs_updated.emit()
        self._list_runs()

    def show_traces(self, stage: Stage, split: Split, step: int | None) -> None:
        self.open("Traces").show_step(stage, split, step)

    def open_playground(self) -> None:
        if self.playground is None:
            self.playground = import_module("app.gui.pages.playground").PlaygroundPage(self, detached=True)
            self.playground.setParent(self, Qt.WindowType.Window)
            self.playground.setWindowTitle("Hone Playground")
            self.playground.setMinimumSize(760, 420)
            self.playground.resize(980, 680)
            self.playground.restoreGeometry(self.remembered.value("playground", b""))
        self.playground.show()
        self.playground.raise_()

    def open_settings(self) -> None:
        if "settings" not in self.built:
            self.built["settings"] = import_module("app.gui.settings").SettingsDialog(self)
        self.built["settings"].open()

    def self_check(self) -> None:
        import_module("app.gui.self_check").SelfCheck(self)

    def show_map(self) -> None:
        import_module("app.gui.map").Map(self)

    def open_path(self, path: Path) -> None:
        """A pack, or something to make one from."""
        import_module("app.gui.making.starts").open_path(self, path)

    def bring_forward(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def pause(self, run_id: str) -> None:
        if live := self.bridge.live.get(run_id):
            self.bridge.ask(lambda studio: studio.pause(run_id, live.state != "paused"))

    def cancel(self, run_id: str) -> None:
        self.bridge.ask(lambda studio: studio.cancel(run_id))

    def resume(self, run_id: str, ranks: int = 0, hostfile: str = "") -> None:
        self.bridge.ask(lambda studio: studio.resume(run_id, ranks, hostfile))

    def resume_elsewhere(self, run_id: str) -> None:
        def resume(text: str) -> None:
            self.resume(run_id, int(text)) if text.isdecimal() else self.resume(run_id, hostfile=text)

        dialogs.ask_text(self, "Resume With", "A number of ranks on this machine, or a hostfile's path:", "1", resume)

    def show_exception(self, error: BaseException) -> None:
        if not self.findChild(QMessageBox):  # one cause can fail many requests
            dialogs.show_exception(self, error)

    def quit(self) -> None:
        QApplication.exit()

    def shut_down(self) -> None:
        """Whatever ends the app comes here. A run under way saves its checkpoint before this returns."""
        self.remembered.setValue("main", self.saveGeometry())
        if self.playground:
            self.remembered.setValue("playground", self.playground.saveGeometry())
            self.playground.hide()
        self.remembered.sync()
        self.hide()
        self.tray.hide()
        self.bridge.close()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        urls = event.mimeData().urls()
        if len(urls) == 1 and urls[0].isLocalFile():
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)  # a move would have the Finder delete the original
        event.accept()
        self.open_path(Path(event.mimeData().urls()[0].toLocalFile()))

    def closeEvent(self, event: QCloseEvent) -> None:
        event.accept()
        self._quit_if_unreachable(closing=True)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ApplicationPaletteChange:
            self._restyle()
        return super().event(event)

    def _quit_if_unreachable(self, closing: bool = False) -> None:
        """Closed, idle, and with neither a Dock nor a tray to come back through."""
        if (closing or self.isHidden()) and not (
            self.bridge.live or self.serving.url or self.tray.isVisible() or sys.platform == "darwin"
        ):
            QApplication.exit()

    def _restyle(self) -> None:
        self.setStyleSheet(theme.style_sheet())
        for at, (_, icon) in enumerate(PAGES.values()):
            self.sidebar.item(at).setIcon(theme.glyph(icon, "accent"))

    def _offer_to_resume(self, runs: list[Report]) -> None:
        """Once for each crash. After that, the run's own page has Resume."""

        def resume() -> None:
            self.resume(runs[0].id)
            self.open("Run", runs[0].id)

        if runs and self.remembered.value("offered") != (crash := f"{runs[0].id} {runs[0].seconds}"):
            self.remembered.setValue("offered", crash)
            dialogs.confirm(
                self,
                f"Resume “{runs[0].name}”?",
                "It was training when Hone last stopped unexpectedly. It carries on from its last checkpoint.",
                "Resume",
                resume,
                harmless=True,
            )

    def _list_runs(self) -> None:
        def show(runs: list[Report]) -> None:
            self.runs = runs
            if all(run.id != self.run_id for run in runs):
                self.run_id = runs[0].id if runs else ""
            self.runs_updated.emit()
            self._poll.start()

        self.bridge.read(lambda studio: studio.store.reports(), show, (self, "runs"))

    def _look_for_others(self) -> None:
        """The command line may have started, finished or resumed a run."""

        def theirs(runs: list[Report]) -> list[Report]:
            return [run for run in runs if run.id not in self.bridge.live]

        def compare(runs: list[Report]) -> None:
            if theirs(runs) != theirs(self.runs):
                self._list_runs()
            else:
                self._poll.start()

        self.bridge.read(lambda studio: studio.store.reports(), compare)

    def _hear(self, _: str, event: events.Event) -> None:
        if isinstance(event, events.Progress | events.Activity | events.Ended):
            mac.show_on_dock(next((live.badge for live in self.bridge.live.values()), ""))
        if isinstance(event, events.Ended):
            if event.status == "failed":
                dialogs.show_error(self, "The run stopped.", event.error, event.details)
            self._quit_if_unreachable()

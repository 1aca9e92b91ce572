import gc
import threading

import pytest
from PySide6.QtCore import QCoreApplication, QEvent, Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from app.gui.bridge import Bridge, Worker
from app.gui.window import Window
from engine.planning import machine
from engine.selfcheck import samples


def top_level_widgets():
    for _ in range(2):
        gc.collect()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return set(QApplication.topLevelWidgets())


@pytest.fixture
def launch(qtbot, monkeypatch, model_folder, home):
    """Opens windows. Afterwards no thread or widget may be left, and no error may have gone unseen."""
    for default in ("CPU_MODEL", "GPU_MODEL"):
        monkeypatch.setattr(machine, default, str(model_folder()))
    monkeypatch.setattr(QApplication, "exit", lambda: None)  # or every later event loop would end at once
    samples.make_pack(home / "packs" / "tiny")
    widgets, threads, opened = top_level_widgets(), set(threading.enumerate()), []

    def launch():
        opened.append(Window(Bridge()))
        opened[-1].show()
        return opened[-1]

    yield launch
    unseen = [box.informativeText() for window in opened for box in window.findChildren(QMessageBox) if box.isVisible()]
    while opened:
        opened[-1].shut_down()
        opened.pop().deleteLater()
    assert unseen == []
    assert top_level_widgets() - widgets == set()
    assert not [thread for thread in gc.get_objects() if type(thread) is Worker and thread.isRunning()]
    assert not [t for t in set(threading.enumerate()) - threads if t.name.startswith(("asyncio", "hone"))]


@pytest.fixture
def window(launch):
    return launch()


class User:
    """Does things with real mouse and key events."""

    def __init__(self, qtbot):
        self.qtbot = qtbot

    def until(self, condition, seconds=120):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=1000 * seconds)

    def click(self, widget, **where):
        self.until(lambda: widget.isVisible() and widget.isEnabled())
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, **where)

    def go(self, window, name):
        [item] = window.sidebar.findItems(name, Qt.MatchFlag.MatchExactly)
        self.click(window.sidebar.viewport(), pos=window.sidebar.visualItemRect(item).center())
        return window.page(name)

    def pick(self, menu, data):
        self.until(lambda: menu.findData(data) >= 0)
        menu.showPopup()
        menu.view().setCurrentIndex(menu.model().index(menu.findData(data), 0))
        self.qtbot.keyClick(menu.view(), Qt.Key.Key_Return)

    def select(self, table, at, add=False):
        self.until(lambda: len(table.rows) > at)
        held = Qt.KeyboardModifier.ControlModifier if add else Qt.KeyboardModifier.NoModifier
        self.click(table.viewport(), stateKey=held, pos=table.visualRect(table.model().index(at, 0)).center())

    def tab(self, tabs, at):
        bar = tabs.tabBar() if hasattr(tabs, "tabBar") else tabs
        self.click(bar, pos=bar.tabRect(at).center())

    def type(self, line, text):
        line.selectAll()
        self.qtbot.keyClick(line, Qt.Key.Key_Delete)
        self.qtbot.keyClicks(line, str(text))

    def dialog(self, window, kind):
        self.until(lambda: any(dialog.isVisible() for dialog in window.findChildren(kind)))
        return next(dialog for dialog in window.findChildren(kind) if dialog.isVisible())

    def answer(self, window, verb):
        box = self.dialog(window, QMessageBox)
        said = f"{box.text()} {box.informativeText()}"
        self.click(next(button for button in box.buttons() if verb in button.text()))
        return said


@pytest.fixture
def user(qtbot):
    return User(qtbot)


@pytest.fixture
def start_tiny(user, tiny_options):
    def start(window, **changes):
        page = user.go(window, "New Run")
        user.pick(page.pack, "tiny")
        if not page.unfold.isChecked():
            user.click(page.unfold)
        for key, value in (tiny_options | changes).items():
            if key in page.options.editors:
                user.type(page.options.editors[key], value)
        before = window.run_id
        user.click(page.start)
        user.until(lambda: window.run_id != before and window.page("Run").facts)
        return window.page("Run")

    return start

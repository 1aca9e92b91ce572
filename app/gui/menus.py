"""The menu bar. Qt shows Ctrl as ⌘ on a Mac, and moves About, Settings and Quit to the application's menu."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu

from app.gui import dialogs

if TYPE_CHECKING:
    from app.gui.window import Window

Role = QAction.MenuRole
EDITS = {"Undo": "undo", "Redo": "redo", "Cut": "cut", "Copy": "copy", "Paste": "paste", "Select All": "selectAll"}


def _add(menu: QMenu, text: str, action: Callable[[], Any], keys: Any = "", role: Role = Role.NoRole) -> QAction:
    made = menu.addAction(text)
    made.setShortcut(QKeySequence(keys))
    made.setMenuRole(role)
    made.triggered.connect(lambda: action())
    return made


def _to_focused(method: str) -> None:
    getattr(QApplication.focusWidget(), method, lambda: None)()


def _to_front_window(method: str) -> None:
    getattr(QApplication.activeWindow(), method, lambda: None)()


def add_menus(window: "Window", pages: Iterable[str]) -> None:
    file, edit, view, run, windows, about = map(
        window.menuBar().addMenu, ("File", "Edit", "View", "Run", "Window", "Help")
    )
    _add(file, "New Run", partial(window.open, "New Run"), "Ctrl+N")
    _add(file, "Import a File…", lambda: window.open("Packs").import_file(), "Ctrl+I")
    _add(file, "Open Config…", lambda: window.open("New Run").ask_config(), "Ctrl+O")
    _add(file, "Save Config…", lambda: window.open("New Run").save_config(), "Ctrl+S")
    _add(file, "Close Window", partial(_to_front_window, "close"), "Ctrl+W")
    _add(file, "Settings…", window.open_settings, "Ctrl+,", Role.PreferencesRole)
    _add(file, "Quit Hone", window.quit, "Ctrl+Q", Role.QuitRole)
    for text, method in EDITS.items():
        _add(edit, text, partial(_to_focused, method), QKeySequence.StandardKey[text.replace(" ", "")])
    edit.addSeparator()
    _add(edit, "Find in Traces", lambda: window.open("Traces").search.setFocus(), "Ctrl+F")
    for number, name in enumerate(pages, 1):
        _add(view, name, partial(window.open, name), f"Ctrl+{number}" * (number < 10))
    start = _add(run, "Start", lambda: window.page("New Run").start.click(), "Ctrl+R")
    pause = _add(run, "Pause or Continue", lambda: window.pause(window.run_id), "Ctrl+Shift+P")
    cancel = _add(run, "Cancel", lambda: window.cancel(window.run_id), "Ctrl+.")
    resume = _add(run, "Resume", lambda: window.resume(window.run_id))
    elsewhere = _add(run, "Resume with Other Ranks…", lambda: window.resume_elsewhere(window.run_id))
    _add(windows, "Minimize", partial(_to_front_window, "showMinimized"), "Ctrl+M")
    _add(windows, "Hone", window.bring_forward, "Ctrl+0")
    _add(windows, "Playground", window.open_playground, "Ctrl+Shift+G")
    _add(about, "How Hone Works", window.show_map)
    _add(about, "Run the Self-Check…", window.self_check)
    _add(about, "About Hone", partial(dialogs.show_about, window), role=Role.AboutRole)

    def enable() -> None:
        status = next((report.status for report in window.runs if report.id == window.run_id), "finished")
        start.setEnabled(window.sidebar.currentRow() == 0)
        pause.setEnabled(window.run_id in window.bridge.live)
        cancel.setEnabled(window.run_id in window.bridge.live)
        resume.setEnabled(status not in ("running", "finished"))
        elsewhere.setEnabled(resume.isEnabled())

    window.runs_updated.connect(enable)
    window.sidebar.currentRowChanged.connect(enable)
    enable()

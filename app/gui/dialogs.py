"""Questions and messages. They open as sheets and answer through a callback, so nothing waits on them."""

import traceback
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from PySide6.QtCore import QStandardPaths, Qt
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QInputDialog, QMessageBox, QWidget

from app.gui.theme import picture
from engine.errors import describe

Role = QMessageBox.ButtonRole


def present(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()


def _message(parent: QWidget, icon: QMessageBox.Icon, text: str, more: str) -> QMessageBox:
    box = QMessageBox(icon, "Hone", text, parent=parent.window())
    box.setInformativeText(more)
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box


def show_error(parent: QWidget, heading: str, message: str, details: str) -> None:
    box = _message(parent, QMessageBox.Icon.Warning, heading, message)
    box.setDetailedText(details)
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Ok))
    copy = box.addButton("Copy Details", Role.ActionRole)
    copy.clicked.connect(
        lambda: QApplication.clipboard().setText(f"Hone {version('hone-studio')}\n{message}\n\n{details}")
    )
    present(box)


def show_exception(parent: QWidget, error: BaseException) -> None:
    show_error(parent, "That did not work.", describe(error), "".join(traceback.format_exception(error)))


def inform(parent: QWidget, heading: str, message: str) -> None:
    box = _message(parent, QMessageBox.Icon.Information, heading, message)
    box.addButton(QMessageBox.StandardButton.Ok)
    present(box)


def confirm(
    parent: QWidget, question: str, effect: str, verb: str, then: Callable[[], Any], harmless: bool = False
) -> None:
    box = _message(parent, QMessageBox.Icon.Question if harmless else QMessageBox.Icon.Warning, question, effect)
    go = box.addButton(verb, Role.AcceptRole if harmless else Role.DestructiveRole)
    go.clicked.connect(lambda: then())
    cancel = box.addButton(QMessageBox.StandardButton.Cancel)
    box.setDefaultButton(go if harmless else cancel)
    present(box)


def ask_text(parent: QWidget, heading: str, name: str, text: str, then: Callable[[str], Any]) -> None:
    dialog = QInputDialog(parent.window())
    dialog.setWindowTitle(heading)
    dialog.setLabelText(name)
    dialog.setTextValue(text)
    dialog.textValueSelected.connect(lambda typed: typed.strip() and then(typed.strip()))
    present(dialog)


def ask_save_path(parent: QWidget, name: str, then: Callable[[Path], Any]) -> None:
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    dialog = QFileDialog(parent.window(), "Save", documents, acceptMode=QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(name).suffix)
    dialog.selectFile(name)
    dialog.fileSelected.connect(lambda path: then(Path(path)))
    present(dialog)


def ask_folder(parent: QWidget, then: Callable[[Path], Any]) -> None:
    dialog = QFileDialog(parent.window(), "Choose a Folder", str(Path.home()), fileMode=QFileDialog.FileMode.Directory)
    dialog.fileSelected.connect(lambda path: then(Path(path)))
    present(dialog)


def ask_file(parent: QWidget, kinds: str, then: Callable[[Path], Any]) -> None:
    dialog = QFileDialog(parent.window(), "Choose a File", str(Path.home()), kinds)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.fileSelected.connect(lambda path: then(Path(path)))
    present(dialog)


def show_about(parent: QWidget) -> None:
    about = (
        "Turns a small open model into a specialist, on your own machine.\n\n"
        f"Built on MLX {version('mlx')}, mlx-lm {version('mlx-lm')}, and Qt through PySide6 (LGPL)."
    )
    box = _message(parent, QMessageBox.Icon.NoIcon, f"Hone {version('hone-studio')}", about)
    box.setIconPixmap(picture("hone").pixmap(80, 80))
    present(box)

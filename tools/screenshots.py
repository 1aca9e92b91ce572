"""Takes the docs' screenshots of a finished `pubmedqa-small` run: `python -m tools.screenshots RUN [FOLDER]`."""

import csv
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from PySide6.QtGui import QColor, QImage, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from app.gui.bridge import Bridge
from app.gui.making.editor import PackEditor
from app.gui.window import Window
from engine import trying
from engine.making.importer import import_file
from engine.packs.library import load_pack

QUESTION = "Does a dedicated discharge coordinator improve the quality of hospital discharge?"


def dark_palette() -> QPalette:
    """Linux has no system switch to flip."""
    palette = QPalette(QColor("#3a3a3e"), QColor("#1c1c1e"))
    for role, colour in (("Base", "#232326"), ("Highlight", "#1f5fbf"), ("PlaceholderText", "#8e8e93")):
        palette.setColor(QPalette.ColorRole[role], QColor(colour))
    return palette


def review_an_import(window: Window) -> PackEditor:
    with tempfile.TemporaryDirectory() as folder, (path := Path(folder, "Word problems.csv")).open("w+") as file:
        rows = [(task.question, task.answer) for task in load_pack("calculator").splits["train"]]
        csv.writer(file).writerows([("Problem", "Answer"), *rows, ("How many?", "")])
        file.flush()
        return PackEditor(window, import_file(path), table=path)


def main(run_id: str, folder: str = "docs/images") -> None:
    app = QApplication([])
    window = Window(Bridge())
    window.resize(1240, 800)
    window.show()

    def wait(done: Callable[[], object] = lambda: True) -> None:
        settled = time.monotonic() + 1
        while not done() or time.monotonic() < settled:
            app.processEvents()
            time.sleep(0.01)

    def shoot(name: str, done: Callable[[], object] = lambda: True, widget: QWidget = window) -> None:
        wait(done)
        wait()
        widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB888).save(str(Path(folder, f"{name}.png")))

    shoot("new-run", window.page("New Run").start.isEnabled)
    window.open("Run", run_id)
    shoot("run")
    runs = window.open("Runs")
    runs.table.show_rows(window.runs, select=lambda run: run.pack == "pubmedqa-small")
    shoot("runs")
    traces = window.open("Traces")
    wait()
    traces.show_step("rl", "train", 3)
    wait()
    traces.table.selectRow(
        next(at for at, row in enumerate(traces.table.rows) if row.answer == "no" and row.advantage > 0)
    )
    shoot("traces")
    playground = window.open("Playground")
    wait()
    playground.with_sft.setChecked(True)
    playground.question.setText(QUESTION)
    playground.ask.click()
    shoot("playground", lambda: playground.answers)
    window.open("Models")
    shoot("models")
    packs = window.open("Packs")
    shoot("packs", lambda: packs.table.rows)
    editor = review_an_import(window)
    shoot("editor", editor.tasks.text.toPlainText, editor)
    editor.reject()

    api = window.open("API")
    api.switch.click()
    wait(lambda: window.serving.url)
    with ThreadPoolExecutor(1) as client:
        for question in trying.suggestions(run_id)[:3]:
            asked = {"model": run_id, "messages": [{"role": "user", "content": question}]}
            wait(client.submit(httpx.post, f"{window.serving.url}/v1/chat/completions", json=asked, timeout=300).done)
    shoot("api")

    app.setPalette(dark_palette())
    window.open("Traces").show_step("rl", "probe", None)
    traces.kind.setCurrentIndex(traces.kind.findData("fixed"))
    traces.refresh()
    wait()
    traces.tabs.setCurrentIndex(2)
    shoot("traces-dark")
    window.shut_down()


if __name__ == "__main__":
    main(*sys.argv[1:])

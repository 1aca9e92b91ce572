"""Making a pack in the window, with real clicks and drops."""

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from app.gui.making.console import Console
from app.gui.making.editor import PackEditor
from app.gui.making.starts import DocumentsSheet, GoalSheet
from engine.packs.library import load_pack


def drop(window, path):
    (data := QMimeData()).setUrls([QUrl.fromLocalFile(str(path))])
    how = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(window, QDragEnterEvent(QPointF(400, 300), *how))
    QApplication.sendEvent(window, QDropEvent(QPointF(400, 300), *how))


def choose(button, words):
    next(action for action in button.menu().actions() if words in action.text()).trigger()


@pytest.fixture
def saved(user, window):
    def saved(editor):
        name = editor.name.text()
        user.click(editor.go)
        user.until(lambda: window.page("Packs").pack and window.page("Packs").pack.info.name == name)
        return load_pack(name)

    return saved


def test_a_dropped_spreadsheet_is_mapped_edited_graded_and_trained(user, window, saved, tmp_path):
    rows = "".join(f"<b>part{n}</b>;{n + 70}\n" for n in range(20))
    (tmp_path / "Stock.csv").write_text(f"Part;Count\n{rows}lost;\n", encoding="utf-8")
    drop(window, tmp_path / "Stock.csv")
    editor = user.dialog(window, PackEditor)
    user.pick(editor.columns["question"], "Part")
    user.pick(editor.columns["answer"], "Count")
    user.until(lambda: "<b>part" in editor.tasks.text.toPlainText())
    assert "<|im_start|>assistant" in editor.tasks.text.toPlainText()
    assert [one.line for one in editor.skipped.rows] == [22]

    user.type(editor.tasks.boxes["answer"], "5")
    user.tab(editor.tabs, 3)
    choose(editor.graders.add, "Regex")
    user.click(editor.go)
    assert "needs its pattern" in editor.problem.text()
    user.type(editor.graders.texts["pattern"], "^[0-9]+$")
    user.type(editor.graders.sample, "It is 5")
    user.click(editor.graders.try_)
    user.until(lambda: "Reward 0.50" in editor.graders.result.toPlainText())
    pack = saved(editor)
    assert (pack.info.name, pack.splits["train"][0].answer, len(pack.info.graders)) == ("stock", "5", 2)
    user.until(lambda: "No problems found" in window.page("Packs").verdict.text())

    user.click(window.page("Packs").use)
    user.click(window.page("New Run").start)
    user.until(lambda: window.runs and window.runs[0].status != "running")
    assert (window.runs[0].status, window.runs[0].pack) == ("finished", "stock")


def test_a_simulator_is_changed_played_saved_and_deleted(user, window, saved):
    page = user.go(window, "Packs")
    choose(page.new, "Resource")
    editor = user.dialog(window, PackEditor)
    rules = editor.rules.toPlainText()
    editor.rules.setPlainText(rules.replace("level - 1", "levle - 1"))
    user.click(editor.apply)
    user.until(lambda: "levle" in editor.problem.text())
    editor.rules.setPlainText(rules.replace("max_steps: 8", "max_steps: 3"))
    user.click(editor.play)
    console = user.dialog(window, Console)
    for action in console.rules.solve(console.game.state):
        user.click(console.moves[action])
    assert "Success" in console.status.text()
    user.click(console.cancel)
    assert saved(editor).info.simulator.max_steps == 3
    user.click(page.delete)
    user.answer(window, "Delete")
    user.until(lambda: page.pack and "resources" not in page.listings)


def test_documents_with_the_users_questions_become_an_evidence_pack(user, window, saved, tmp_path):
    (folder := tmp_path / "Yard").mkdir()
    for n in range(9):
        (folder / f"{n}.txt").write_text(f"The crane{n} machine stands in shed{n} all winter.", encoding="utf-8")
    (own := tmp_path / "own.csv").write_text(
        "Q,A\n" + "".join(f"Where is crane{n}?,shed{n}\n" for n in range(9)), "utf-8"
    )
    drop(window, folder)
    sheet = user.dialog(window, DocumentsSheet)
    sheet.own.setText(str(own))
    user.click(sheet.go)
    pack = saved(user.dialog(window, PackEditor))
    assert (len(pack.corpus), sum(map(len, pack.splits.values()))) == (9, 18)


def test_too_little_from_the_model_gives_a_template_to_fill_by_hand(user, window, saved):
    choose(user.go(window, "Packs").new, "Sentence")
    sheet = user.dialog(window, GoalSheet)
    user.type(sheet.goal, "/il Name the colour")
    sheet.count.setValue(1)
    user.click(sheet.go)
    editor = user.dialog(window, PackEditor)
    assert "Template" in editor.windowTitle()
    user.click(editor.tasks.add)
    user.type(editor.tasks.boxes["question"], "Grass?")
    user.type(editor.tasks.boxes["answer"], "green")
    user.click(editor.cancel)
    user.answer(window, "Cancel")
    assert [task.answer for task in saved(editor).splits["train"]] == ["green"]

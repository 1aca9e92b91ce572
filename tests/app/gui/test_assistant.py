from PySide6.QtCore import Qt, QUrl
from PySide6.QtWidgets import QFileDialog

from app.gui.assistant.sheets import CorrectionSheet, ImproveSheet
from app.gui.making.tasks import TasksSheet
from app.gui.map import Map
from engine.config_file import read_options
from engine.packs.library import load_pack
from tests.harbor_tasks import AGENT, write_task


def send(user, page, text):
    user.until(page.model.currentData)
    page.text.setText(text)
    user.click(page.send)


def test_chat_folds_reasoning_calls_a_tool_and_saves_a_correction(window, user, script):
    script(
        lambda prompt: (
            "<think>Let me see.</think><b>Eight.</b>" if "Result:" in prompt else 'CALL calculate {"expression": "2*4"}'
        )
    )
    tools = user.go(window, "Tools")
    user.until(lambda: tools.boxes)
    before = tools.boxes
    tools.boxes["calculator"].click()
    user.until(lambda: tools.boxes is not before)
    chat = user.go(window, "Chat")
    send(user, chat, "Twice four?")
    user.until(lambda: chat.saved.rows)
    assert "<b>Eight.</b>" in chat.view.toPlainText() and "Let me see" not in chat.view.toPlainText()
    chat.view.anchorClicked.emit(QUrl("3"))
    assert "Let me see" in chat.view.toPlainText() and "tokens a second" in chat.figures.text()

    user.click(chat.correct)
    sheet = user.dialog(window, CorrectionSheet)
    sheet.reply.setPlainText("8")
    user.click(sheet.go)
    assert "train split" in user.answer(window, "OK")
    assert [(task.question, task.answer) for task in load_pack("corrections").splits["train"]] == [("Twice four?", "8")]
    user.click(chat.new)
    assert chat.view.toPlainText() == ""
    user.select(chat.saved, 0)
    user.until(lambda: "Twice four?" in chat.view.toPlainText())
    user.go(window, "Tools")
    user.until(lambda: [call.result for call in tools.calls.rows] == ["8"])


def test_the_palette_leads_to_improve_whose_attempts_and_notes_can_be_read(window, user, script, qtbot):
    script(lambda _: "```python\ndef one():\n    return 2\n```")
    chat = user.go(window, "Chat")
    qtbot.keyClicks(chat.text, "/t")
    assert chat.palette_.currentCompletion().startswith("/ttc")
    chat.palette_.popup().hide()
    send(user, chat, "/ttc Write one()")
    sheet = user.dialog(window, ImproveSheet)
    sheet.tests.setPlainText("assert one( == 1")
    user.click(sheet.go)
    user.until(lambda: "not valid Python" in sheet.problem.text())
    sheet.tests.setPlainText("assert one() == 1")
    user.click(sheet.go)
    page = window.page("Improve")
    user.until(lambda: "Rejected" in page.view.toPlainText() and page.notes.rows)
    assert page.isVisible() and "8. Retrieval" in page.view.toPlainText()
    user.tab(page.tabs, 1)
    user.select(page.notes, 0)
    user.click(page.forget)
    user.until(lambda: not page.notes.rows)


def test_an_agents_panel_shows_its_diff_before_it_is_applied(window, user, script, tmp_path):
    script(lambda prompt: "Done." if "Result:" in prompt else 'CALL bash {"command": "echo \'<i>\' > made"}')
    (folder := tmp_path / "project").mkdir()
    page = user.go(window, "Agents")
    page.folder.line.setText(str(folder))
    user.type(page.task, "Make it")
    user.click(page.start)
    user.until(lambda: "+<i>" in page.panels[0].diff.toPlainText())
    assert not (folder / "made").exists()
    user.click(page.panels[0].apply)
    user.until((folder / "made").exists)


def test_the_map_opens_the_page_of_a_step(window, user):
    window.show_map()
    sheet = user.dialog(window, Map)
    user.click(next(step for step in sheet.group.buttons() if step.text() == "Gather"))
    user.click(sheet.go)
    assert window.sidebar.currentItem().text() == "Tools"


def test_harbor_tasks_are_dropped_in_and_a_config_opens_and_saves(window, user, tmp_path, qtbot):
    for number in range(6):
        write_task(tmp_path / "chores" / f"t{number}", {"instruction.md": f"Chore w{number} x{number}"})
    window.open_path(tmp_path / "chores")
    user.click(user.dialog(window, TasksSheet).go)
    packs = window.page("Packs")
    user.until(lambda: packs.pack and packs.pack.info.name == "chores")
    user.click(packs.check)
    user.until(lambda: packs.detail.toPlainText().count("sound (sandbox)") == 6)

    (path := tmp_path / "run.yaml").write_text(
        f"pack: chores\nranks: 2\nrl: {{steps: 4}}\nepisode:\n  harness: {AGENT}\n"
    )
    window.open_path(path)
    page = window.page("New Run")
    user.until(lambda: page.ready and page.ready.pack.info.name == "chores")
    assert page.harness.isVisible() and (page.ready.config.ranks, page.ready.config.episode.harness) == (
        2,
        AGENT,
    )
    page.save_config()
    dialog = user.dialog(window, QFileDialog)
    dialog.fileSelected.emit(str(saved := tmp_path / "saved.yaml"))
    qtbot.keyClick(dialog, Qt.Key.Key_Escape)
    user.until(saved.exists)
    assert read_options(path).items() <= read_options(saved).items()

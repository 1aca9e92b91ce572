import os
import subprocess
import sys
import time

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QColor, QPalette
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QMessageBox,
    QSpinBox,
    QTableView,
)

from app.gui.widgets.plot import smoothed, thinned
from app.gui.window import PAGES
from engine.config import DEFAULTS, make_config
from engine.episode import Episode, Message, Task
from engine.events import Activity
from engine.pages import episode_html
from engine.settings import load_settings
from engine.training import pipeline

LONG = {"rl.steps": 500}


def test_pause_queue_ask_cancel_and_resume(window, user, start_tiny, store):
    run = start_tiny(window, **LONG)
    first = window.run_id
    user.until(lambda: "RL:" in run.status.text())
    user.click(run.pause)
    user.until(lambda: window.tray.status.text() == "Paused")
    start_tiny(window, **{"sft.epochs": 1, "rl.steps": 1})
    user.until(lambda: run.status.text().startswith("Queued"))

    window.open("Run", first)
    window.tray.pause.trigger()
    window.open_playground()
    user.until(lambda: window.playground.trained and window.tray.status.text().startswith("RL:"))
    user.type(window.playground.question, "Is it raining?")
    user.click(window.playground.ask)
    user.until(lambda: window.playground.answers)
    assert store.report(first).status == "running"

    user.click(run.cancel)
    user.until(lambda: [report.status for report in window.runs] == ["finished", "cancelled"])
    done = store.report(first).rl_steps_done
    user.click(run.resume)
    user.until(lambda: store.report(first).rl_steps_done > done)


def test_closing_leaves_training_running_and_quitting_checkpoints(launch, user, start_tiny, store, home):
    window = launch()
    window.resize(1030, 640)
    size = window.size()
    start_tiny(window, **LONG)
    window.close()
    user.until(lambda: store.report("latest").rl_steps_done > 1)
    window.shut_down()
    assert store.report("latest").status == "cancelled"
    assert list(home.glob("runs/*/rl-checkpoint.safetensors"))
    again = launch()
    assert again.height() == size.height()
    user.until(user.go(again, "Run").resume.isVisible)


def test_an_engine_error_is_a_message_with_details_to_copy(window, user, start_tiny, monkeypatch):
    monkeypatch.setattr(pipeline, "train_sft", lambda *_: {}["<b>key</b>"])
    run = start_tiny(window)
    assert user.dialog(window, QMessageBox).textFormat() == Qt.TextFormat.PlainText
    assert "KeyError" in user.answer(window, "Copy Details")
    assert "Traceback" in QApplication.clipboard().text()
    user.until(run.resume.isVisible)


def test_a_bad_setting_blocks_start_and_says_why(window, user):
    page = window.page("New Run")
    assert page.options.editors.keys() == DEFAULTS.keys() - {"pack", "model", "preset", "minutes", "episode.harness"}
    user.click(page.unfold)
    user.type(page.options.editors["rl.steps"], "many")
    user.until(lambda: "rl.steps cannot be" in page.estimate.text())
    assert not page.start.isEnabled()
    user.type(page.options.editors["rl.steps"], "")
    user.until(page.start.isEnabled)

    window.open_settings()
    window.built["settings"].cap.setValue(0.2)
    user.until(lambda: "allows 0.2 GB" in page.estimate.text())
    assert load_settings().memory_gb == 0.2


def test_a_run_from_the_command_line_appears_by_itself(window, user, store):
    runs = user.go(window, "Runs")
    user.until(window._poll.isActive)
    store.create("elsewhere", make_config({}), "handbook")
    user.until(lambda: [run.id for run in runs.table.rows] == ["elsewhere"], 30)


def test_models_and_packs(window, user, model_folder):
    models, folder = user.go(window, "Models"), str(model_folder("qwen3"))
    user.type(models.name, folder)
    user.click(models.add)
    user.until(lambda: [entry.name for entry in models.table.selected] == [folder])
    assert (len(models.table.rows) > 14, models.table.selected[0].state) == (True, "installed")
    user.click(models.remove)
    assert "stays where it is" in user.answer(window, "Remove")
    user.until(lambda: folder not in [entry.name for entry in models.table.rows])
    assert model_folder("qwen3").exists()

    packs = user.go(window, "Packs")
    user.until(lambda: len(packs.table.rows) > 300)
    assert "Generated" in packs.credit.text()
    user.tab(packs.parts, 3)
    user.type(packs.search, "dog")
    user.until(lambda: 0 < len(packs.table.rows) < 10)
    user.select(packs.table, 0)
    assert "dog" in packs.detail.toPlainText()
    user.pick(packs.menu, "pubmedqa-small")
    user.until(lambda: "Cannot download" in packs.about.text())


def test_every_control_has_a_name_and_every_label_is_plain(window, user):
    for name in PAGES:
        page = user.go(window, name)
        controls = [
            w for kind in (QComboBox, QLineEdit, QSpinBox, QTableView, QAbstractButton) for w in page.findChildren(kind)
        ]
        own = [
            w
            for w in controls
            if not isinstance(w.parent(), QLineEdit | QSpinBox | QTableView) and not w.parent().inherits("QTabBar")
        ]
        assert [w for w in own if not w.accessibleName()] == []
        guessing = [w.text() for w in page.findChildren(QLabel) if w.textFormat() != Qt.TextFormat.PlainText]
        assert set(guessing) <= {""}  # those that hold an icon


def test_the_window_follows_the_system_into_the_dark(window, user):
    light = QApplication.palette()
    try:
        QApplication.setPalette(QPalette(QColor("#303030")))
        user.until(lambda: "#232326" in window.styleSheet(), 5)
    finally:
        QApplication.setPalette(light)


def test_what_a_model_wrote_stays_text():
    said = (Message("user", "<img src=x>"), Message("assistant", "<script>"), Message("tool", "</td><a href=x>"))
    html = episode_html(said, Episode(Task("t", "?"), said, "failed", failure="<b>"))
    assert not any(tag in html for tag in ("<img", "<script", "<a ", " <b>\n"))
    assert "&lt;img src=x&gt;" in html


def test_thinning_keeps_spikes_and_smoothing_keeps_the_level():
    y = np.ones(100_000)
    y[54_321] = 9
    x, thin = thinned(np.arange(len(y)), y)
    assert (len(x) < 1000, x[thin.argmax()], x[-1]) == (True, 54_321, 99_999)
    assert smoothed(np.full(50, 3.0), 1) == pytest.approx(3)


def test_a_second_launch_hands_over_to_the_first(home, tmp_path):
    command = [sys.executable, "-c", "from app.cli.main import main; main()"]
    home.mkdir()
    (home / "hone.sqlite").write_bytes(b"not a database" * 100)  # so nothing is downloaded; it must open all the same
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": "/tmp"}) as first:
        try:
            while not (home / "hone.lock").exists() and first.poll() is None:
                time.sleep(0.05)
            assert subprocess.run(command, env=os.environ | {"TMPDIR": "/tmp"}, timeout=60, check=False).returncode == 0
            assert first.poll() is None
        finally:
            first.terminate()
    assert first.returncode == 0


def test_the_launch_after_a_crash_offers_once_to_resume(launch, user, train, store):
    report = train(rl__enabled=False)
    store.record(report.id, Activity("queued"))  # as a kill leaves it: running, and held by nobody
    window = launch()
    assert "stopped unexpectedly" in user.answer(window, "Resume")
    user.until(lambda: window.runs[0].status == "finished")
    assert window.run_id == report.id


def test_the_self_check_passes_and_its_file_holds_no_path(window, user, home):
    from app.gui.self_check import SelfCheck

    next(action for action in window.findChildren(QAction) if "Self-Check" in action.text()).trigger()
    sheet = user.dialog(window, SelfCheck)
    user.until(sheet.go.isEnabled, 400)
    assert [check for check in sheet.table.rows if check.status == "fail"] == []
    assert {"Resume", "API", "Fast gradient"} <= {check.name for check in sheet.table.rows if check.status == "pass"}
    saved = sheet.saved.read_text(encoding="utf-8")
    assert home.parent.name not in saved
    assert not (home / "runs").exists()

"""What comes after a run: serving it, exporting it, and training it further."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from engine.report import Gate
from engine.training import pipeline


def test_a_released_model_is_served_exported_and_trained_further(window, user, start_tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "decide", lambda *_: Gate(released="sft", reason="A tiny model earns no release."))
    run = start_tiny(window, **{"rl.steps": 1})
    user.until(run.export.isVisible)
    run_id = window.run_id

    api = user.go(window, "API")
    api.port.setValue(0)
    user.click(api.switch, pos=QPoint(8, api.switch.height() // 2))
    user.until(
        lambda: window.serving.url and window.serving.url in api.snippet.toPlainText() and api.question != "Hello!"
    )
    assert window.tray.serve.isChecked()
    user.click(api.copy)
    _, url, *_, body = shlex.split(QApplication.clipboard().text())
    with ThreadPoolExecutor() as client:
        reply = client.submit(httpx.post, url, content=body, timeout=60, trust_env=False)
        user.until(lambda: reply.done() and api.table.rows)
    assert reply.result().json()["model"] == f"{run_id}:sft"
    assert api.question in api.trace.toPlainText()
    window.tray.serve.trigger()
    user.until(lambda: not window.serving.url and not api.switch.isChecked())
    with pytest.raises(httpx.ConnectError):
        httpx.post(url, trust_env=False)

    user.go(window, "Run")
    run.export.menu().actions()[1].trigger()
    dialog = user.dialog(window, QFileDialog)
    dialog.findChild(QLineEdit).setText(str(tmp_path / "out"))
    dialog.accept()
    assert "is exported" in user.answer(window, "OK")
    assert (tmp_path / "out" / "adapter_model.safetensors").exists()

    user.click(run.further)
    new = window.page("New Run")
    new.minutes.setValue(1)
    user.until(lambda: new.ready and new.ready.start and new.ready.config.minutes)
    assert (new.ready.config.model, new.options.editors["sft.enabled"].isChecked()) == (f"{run_id}:sft", False)

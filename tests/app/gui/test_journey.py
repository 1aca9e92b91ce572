"""From an empty window to a trained model and everything that can be done with it."""

import json

from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QLineEdit

from engine.store.traces import Filter


def save_as(user, window, path):
    dialog = user.dialog(window, QFileDialog)
    dialog.findChild(QLineEdit).setText(str(path))
    dialog.accept()
    user.until(path.exists)
    return path.read_text(encoding="utf-8")


def test_the_whole_journey(window, user, start_tiny, store, qtbot, tmp_path):
    assert "Hone" in window.windowTitle()
    assert [user.go(window, name).currentIndex() for name in ("Run", "Runs", "Traces", "Playground")] == [1] * 4
    new = user.go(window, "New Run")
    user.until(new.start.isEnabled)
    assert (new.pack.currentData(), new.note.isVisible()) == ("handbook", True)  # offline
    assert new.estimate.text().startswith("About ")

    run = start_tiny(window)
    user.until(lambda: run.plots["loss"].series and window.bridge.live)  # drawn while it trains
    user.until(run.results.verdict.isVisible)
    report = store.report("latest")
    assert run.results.verdict.text() == report.gate.reason
    user.until(lambda: run.plots["reward"].series and len(run.plots["reward"].series[0][1]) == 3)
    assert set(run.strip.fractions.values()) == {1}

    plot = run.plots["reward"]
    point = plot.view.mapFromScene(plot.view.getViewBox().mapViewToScene(QPointF(2, plot.series[0][2][1])))
    plot.view.scene().sigMouseMoved.emit(QPointF(point))
    assert plot.caption.text().startswith("RL step 2: Total")
    user.click(plot.view.viewport(), pos=point)
    traces = window.page("Traces")
    user.until(lambda: traces.isVisible() and traces.total.text() == "12 episodes")
    assert {(row.stage, row.step) for row in traces.table.rows} == {("rl", 2)}
    user.tab(traces.tabs, 1)
    user.until(lambda: len(traces.group.columns) == 4)
    assert traces.group.columns[0][1].text().startswith("Advantage")

    user.type(traces.step, "")
    user.pick(traces.stage, "sft")
    user.pick(traces.gold, "no")
    user.until(lambda: traces.total.text() == "2 episodes")
    user.tab(traces.tabs, 0)
    [demo] = store.traces.open(traces.table.selected)
    user.until(lambda: demo.episode.outcome.scores[0].reason in traces.episode.toPlainText())
    assert f'background-color:#ffe58a;">{demo.episode.task.quote}<' in traces.episode.toHtml()
    traces.export.menu().actions()[0].trigger()
    assert [json.loads(line)["gold"] for line in save_as(user, window, tmp_path / "out.jsonl").splitlines()] == [
        "no"
    ] * 2
    user.pick(traces.kind, "probe")
    user.type(traces.search, store.traces.page(Filter(report.id, split="probe", gold="no"))[0].task_id)
    user.until(lambda: traces.total.text() == "1 episode")
    user.tab(traces.tabs, 2)
    user.until(lambda: [heading.text() for _, heading, _ in traces.across.columns] == ["Base", "SFT", "RL"])

    playground = user.go(window, "Playground")
    if not playground.with_sft.isChecked():
        user.click(playground.with_sft)
    user.until(lambda: playground.suggested.count() > 1)
    user.pick(playground.suggested, playground.suggested.itemData(1))
    user.click(playground.save)
    assert list(playground.answers) == ["base", "sft", "rl"]
    assert all("Gold answer" in view.toPlainText() for view in playground.views.values())
    user.until(lambda: playground.saved.count() == 2)
    user.type(playground.question, "<b>Bold?</b>")
    qtbot.keyClick(playground.question, Qt.Key.Key_Return)
    user.click(playground.stop)
    assert (playground.answers, playground.ask.isVisible()) == ({}, True)
    user.pick(playground.saved, playground.saved.itemData(1))
    assert list(playground.answers) == ["base", "sft", "rl"]

    runs = user.go(window, "Runs")
    user.click(runs.rename)
    dialog = user.dialog(window, QInputDialog)
    user.type(dialog.findChild(QLineEdit), "<i>First</i>")
    dialog.accept()
    user.until(lambda: runs.table.rows[0].name == "<i>First</i>")
    user.click(runs.save)
    html = save_as(user, window, tmp_path / "report.html")
    assert ("&lt;i&gt;First" in html, "<polyline" in html, "src=" in html, "<script" in html) == (
        True,
        True,
        False,
        False,
    )

    user.click(runs.again)
    user.until(lambda: new.isVisible() and new.start.isEnabled())
    assert new.ready.config == store.config(report.id)
    user.type(new.options.editors["rl.steps"], 2)
    user.click(new.start)
    user.until(lambda: len(window.runs) == 2 and window.runs[0].status == "finished")
    user.go(window, "Runs")
    user.select(runs.table, 0)
    user.select(runs.table, 1, add=True)
    user.until(lambda: runs.settings.rows == ["rl.steps"])
    assert len(runs.plot.series) == 2

    user.click(runs.delete)
    assert "Delete 2 runs?" in user.answer(window, "Cancel")
    assert len(store.reports()) == 2
    user.click(runs.delete)
    user.answer(window, "Delete")
    user.until(lambda: runs.currentIndex() == 1)
    assert store.reports() == []

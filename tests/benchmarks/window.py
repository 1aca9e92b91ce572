"""How responsive the window is: `python -m tests.benchmarks.window [launch|store|training]...`, on an idle machine.

Each figure is taken from the user's action to the frame that shows its result.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from statistics import median

import numpy as np

SHOWN = """
import os, sys
from PySide6.QtCore import QEvent
from app.gui.window import Window
def event(self, happened, original=Window.event):
    if happened.type() == QEvent.Type.Paint:
        os._exit(0)
    return original(self, happened)
Window.event = event
from app.cli.main import main
main()
"""


def launch():
    times = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", SHOWN], check=True)
        times.append(time.perf_counter() - started)
    print(f"process start to first paint: median {median(times):.2f} s, worst {max(times):.2f} s")


def open_window():
    from PySide6.QtWidgets import QApplication

    from app.gui.bridge import Bridge
    from app.gui.launch import SWITCH_SECONDS
    from app.gui.pages import new_run
    from app.gui.window import Window

    new_run.DEFAULT_PACK = "handbook"  # no download
    sys.setswitchinterval(SWITCH_SECONDS)
    app, window = QApplication.instance() or QApplication([]), Window(Bridge())
    window.show()

    def timed(action, done):
        started = time.perf_counter()
        action()
        while not done():
            app.processEvents()
            time.sleep(0.001)
        window.repaint()
        return 1000 * (time.perf_counter() - started)

    timed(lambda: None, window.page("New Run").start.isEnabled)
    return app, window, timed


def fill_store(episodes=100_000, points=100_000):
    import asyncio

    from sqlalchemy import insert

    from engine.config import make_config
    from engine.envs.registry import make_environment
    from engine.events import Ended, Episodes
    from engine.packs.library import load_pack
    from engine.store.runs import Store
    from engine.store.tables import MetricRow

    config, pack, store, rng = make_config({}), load_pack("handbook"), Store(), random.Random(0)
    env, tasks = make_environment(pack, config.episode), pack.splits["train"]
    played = [asyncio.run(env.run(task, env.expert(rng.choice([task, task, tasks[0]])))) for task in tasks]
    store.create("large", config, "handbook")
    store.record("large", Episodes("base", "probe", 0, tuple(played[:30])))
    for step in range(1, episodes // 200 + 1):
        groups = tuple(episode for episode in rng.sample(played, 25) for _ in range(8))
        store.record("large", Episodes("rl", "train", step, groups, (0.0,) * 200))
    rows = [
        {"run_id": "large", "stage": "rl", "name": "reward", "step": n, "value": rng.random()} for n in range(points)
    ]
    with store.engine.begin() as connection:
        connection.execute(insert(MetricRow), rows)
    store.record("large", Ended("finished"))
    store.close()


def store():
    fill_store()
    _, window, timed = open_window()
    bridge = window.bridge
    print(f"open Traces: {timed(lambda: window.open('Traces'), lambda: window.page('Traces').table.rows):.0f} ms")
    page = window.page("Traces")

    def listed():
        return not bridge.busy((page, "page"))

    def settled():
        return not any(bridge.busy((page, key)) for key in ("page", "count", "open"))

    def measure(name, change, undo):
        timed(lambda: None, settled)
        change()
        first = timed(page._load, listed)
        print(f"{name}: rows in {first:.0f} ms, then “{timed(lambda: None, settled) and page.total.text()}”")
        undo()

    for name, menu in (("outcome", page.result), ("class", page.gold), ("stage with no episodes", page.stage)):
        measure(f"filter by {name}", lambda m=menu: m.setCurrentIndex(2), lambda m=menu: m.setCurrentIndex(0))
    measure("filter by step", lambda: page.step.setText("400"), page.step.clear)
    measure("filter by a reward that none has", lambda: page.least.setText("2"), page.least.clear)
    for words in ("dog", "oslo office", "answer", "s", "zebra"):
        measure(f"search for “{words}”", lambda w=words: page.search.setText(w), page.search.clear)
    timed(page._load, settled)
    print(f"open an episode: {timed(lambda: page.table.selectRow(7), settled):.0f} ms")

    timed(lambda: window.open("Run"), lambda: window.page("Run").plots["reward"].series)
    run = window.page("Run")
    frames = [timed(lambda n=n: run.smoothing.setValue(n), lambda: True) for n in range(50, 80)]
    print(f"redraw with 100,000 points: median {median(frames):.0f} ms, worst {max(frames):.0f} ms")
    window.shut_down()


def training():
    """A short run on the real model, watched on the Run page."""
    from PySide6.QtCore import Qt, QTimer

    app, window, timed = open_window()
    page = window.page("New Run")
    page.options.changes = {"sft.max_steps": 10, "rl.steps": 2, "rl.checks": 1, "eval_tasks": 6}
    timed(page._changed, page.start.isEnabled)
    timed(page.start.click, lambda: any(live.progress for live in window.bridge.live.values()))
    ticks, timer = [], QTimer(interval=10, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()) if window.runs[0].rl_steps_done < 2 else app.exit())
    window.bridge.run_event.connect(lambda _, event: getattr(event, "phase", "") == "rl-eval" and app.exit())
    timer.start()
    app.exec()
    late = np.maximum(1000 * np.diff(ticks) - 10, 0)
    print(
        f"event-loop delay over {ticks[-1] - ticks[0]:.0f} s of training: "
        f"p99 {np.percentile(late, 99):.0f} ms, worst {late.max():.0f} ms"
    )
    window.shut_down()


if __name__ == "__main__":
    for name in sys.argv[1:] or ("launch", "store", "training"):
        with tempfile.TemporaryDirectory() as home:
            os.environ["HONE_HOME"] = home
            globals()[name]()

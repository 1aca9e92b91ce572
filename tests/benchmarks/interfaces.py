"""Each feature through the command line, the API and the window: `python -m tests.benchmarks.interfaces SIZE`.

A tiny model stands in, so that what is timed is Hone. SIZE counts messages, conversations, calls, notes, files and
rows; there are a tenth as many Harbor tasks and source files. The API and the window have their model loaded already.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from PySide6.QtWidgets import QApplication

from app.gui.assistant.sheets import ImproveSheet
from app.gui.bridge import Bridge
from app.gui.making.editor import PackEditor
from app.gui.making.tasks import TasksSheet
from app.gui.window import Window
from engine.assistant.records import Call, Conversation, Note, Shelves
from engine.episode import Message
from engine.hub.catalogue import add_model
from engine.packs.builders.shell import write_task
from engine.selfcheck import samples
from engine.serve.guard import api_token
from engine.store.runs import Store
from tests import tiny
from tests.benchmarks.programs import HONE

TESTS = "assert absent() == 1"


def furnish(root, size):
    rng, shelves = random.Random(size), Shelves(Store().engine)

    def words(count):
        return " ".join(f"w{rng.randrange(5000)}" for _ in range(count))

    for folder in ("project", "sources"):
        (root / folder).mkdir()
    for number in range(size):
        shelves.chats.save(Conversation(model="m", messages=[Message("user", words(8))]))
        shelves.calls.save(Call(by="chat", tool="calculate", arguments={"expression": words(3)}, result=words(30)))
        shelves.notes.save(Note(request=words(12), text=words(10)))
        (root / "project" / f"f{number}.txt").write_text(words(300))
    for number in range(size // 10):
        write_task(root / "tasks" / f"t{number}", rng)
        functions = (f"def f{number}_{at}(x):\n    return '{words(20)}'\n" for at in range(10))
        (root / "sources" / f"m{number}.py").write_text("\n".join(functions))
    (root / "rows.csv").write_text("\n".join(["question,answer", *(f"{words(9)},{words(2)}" for _ in range(size))]))
    (root / "tests.py").write_text(TESTS)
    talk = [Message(("user", "assistant")[at % 2], words(20)) for at in range(size)]
    model = add_model(str(tiny.make_model(root / "model", "llama")))
    return model, shelves.chats.save(Conversation(model=model, messages=talk)).id


def commands(root, model, talk):
    tiny_run = [f"--set={key}={value}" for key, value in samples.OPTIONS.items()]
    improve = ["improve", model, "w1 w2", "--tests", root / "tests.py", "--sources", root / "sources"]
    return {
        "Train": ["train", "--pack", samples.make_pack(root / "tiny"), "--model", model, *tiny_run],
        "List runs": ["runs"],
        "Traces": ["traces", "latest"],
        "Export ATIF": ["traces", "latest", "--atif", root / "atif"],
        "Import rows": ["pack", "import", root / "rows.csv", "--name", "rows"],
        "Import tasks": ["pack", "import", root / "tasks", "--name", "tasks"],
        "Preflight tasks": ["train", "--pack", "tasks", "--model", model, "--dry-run"],
        "List conversations": ["chats"],
        "Chat": ["chat", model, "Hello", "--conversation", talk, "--max-tokens", 8],
        "Audit log": ["tools", "log"],
        "Notes": ["notes"],
        "Improve": [*improve, "--method", "retrieval", "--tries", 1, "--max-tokens", 8],
        "Agent": ["agent", model, "Tidy up", "--folder", root / "project"],
    }


def requests(root, model, talk):
    wish = {"request": "w1 w2", "tests": TESTS, "folder": str(root / "sources"), "method": "retrieval", "tries": 1}
    return {
        "List runs": ("runs",),
        "Export ATIF": ("runs/latest/atif",),
        "List conversations": ("assistant/conversations",),
        "Chat": ("assistant/chat", {"conversation": talk, "text": "Hello", "max_tokens": 8}),
        "Audit log": ("assistant/audit",),
        "Notes": ("assistant/notes",),
        "Improve": ("assistant/improvements", {"model": model, "wish": wish | {"max_tokens": 8}}),
        "Agent": ("assistant/agents", {"model": model, "folder": str(root / "project"), "task": "Tidy up"}),
    }


def gestures(window, root, model):
    """Each yields a name, and what is true once it is done."""
    page = window.open("Runs")
    yield "List runs", lambda: page.table.rows
    page = window.open("Traces")
    yield "Traces", lambda: page.table.rows
    window.open_path(root / "rows.csv")
    yield "Import rows", lambda: window.findChild(PackEditor)
    window.findChild(PackEditor).done(0)
    TasksSheet(window, root / "tasks").go.click()
    yield "Import tasks", lambda: window.page("Packs").pack and window.page("Packs").pack.info.name == "tasks-2"
    (page := window.open("New Run")).choose(pack="tasks", model=model)
    yield "Preflight tasks", lambda: page.ready
    page = window.open("Chat")
    yield "List conversations", lambda: page.saved.rows
    page.saved.selectRow(0)
    yield "Open a conversation", lambda: page.talk.id and page.model.currentData() == model
    page = window.open("Tools")
    yield "Audit log", lambda: page.calls.rows
    page = window.open("Improve")
    yield "Notes", lambda: page.notes.rows
    sheet = ImproveSheet(window, "w1 w2", model)
    yield "", lambda: sheet.model.currentData() == model
    sheet.tests.setPlainText(TESTS)
    sheet.sources.line.setText(str(root / "sources"))
    sheet.go.click()
    yield "Improve, up to training", lambda: page.record and "Training" in "".join(page.record.decisions)
    page.stop.click()
    page = window.open("Agents")
    yield "", page.model.currentData
    page.model.setCurrentIndex(page.model.findData(model))
    page.folder.line.setText(str(root / "project"))
    page.task.setText("Tidy up")
    page.start.click()
    yield "Agent", lambda: page.panels[0].work


def main(root, size):
    model, talk = furnish(root, size)
    for name, words in commands(root, model, talk).items():
        began = time.perf_counter()
        subprocess.run([HONE, *map(str, words)], capture_output=True, check=True)
        print(f"Command, {name}: {time.perf_counter() - began:.2f}", flush=True)

    app, window, servers = QApplication([]), Window(Bridge()), []
    window.show()

    def until(done):
        """Gives the longest that the window went without answering."""
        longest = 0
        while not done():
            began = time.perf_counter()
            app.processEvents()
            time.sleep(0.002)
            longest = max(longest, time.perf_counter() - began)
        return longest

    window.bridge.ask(lambda studio: studio.serve("127.0.0.1", 0), servers.append)
    until(lambda: servers)
    headers = {"authorization": f"Bearer {api_token()}"}
    with httpx.Client(base_url=f"{servers[0].url}/api", headers=headers, timeout=600, trust_env=False) as client:
        client.post("assistant/chat", json={"model": model, "text": "Hello", "max_tokens": 8, "conversation": talk})
        for name, (path, *body) in requests(root, model, talk).items():
            began = time.perf_counter()
            (client.post(path, json=body[0]) if body else client.get(path)).raise_for_status()
            print(f"API, {name}: {time.perf_counter() - began:.2f}", flush=True)
    began = time.perf_counter()
    for name, done in gestures(window, root, model):
        frozen = until(done)
        if name:
            print(f"Window, {name}: {time.perf_counter() - began:.2f}, frozen for {frozen:.2f}", flush=True)
        began = time.perf_counter()
    window.shut_down()


with tempfile.TemporaryDirectory() as folder:
    os.environ["HONE_HOME"] = str(Path(folder, "home"))
    main(Path(folder), int(sys.argv[1]))

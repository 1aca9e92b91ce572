import asyncio
import select
import socket
import tempfile

import psutil
import pytest

from engine.assistant import browser, chrome
from engine.assistant.browser import find_browser, render
from engine.errors import HoneError, InputError

needs_browser = pytest.mark.skipif(not find_browser(), reason="needs Chrome or Chromium")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@needs_browser
def test_a_sound_page_passes_with_its_files():
    page = '<link rel="stylesheet" href="a b.css"><body><script type="module" src="js/app.js"></script>'
    script = b"localStorage.seen = 1; console.warn('only a warning'); document.body.innerHTML = '<h1 id=t>7</h1>'"
    rendered = asyncio.run(render(page, ["h1#t"], {"a b.css": b"h1 {color: teal}", "js/app.js": script}))
    assert rendered.problems == ()
    assert rendered.screenshot.startswith(b"\x89PNG")


@needs_browser
def test_each_fault_is_one_sentence_and_scripts_cannot_hide_them():
    page = """<body style="background: navy"><p style="color: navy">unseen</p><script src="gone.js"></script><script>
        Document.prototype.querySelector = () => document.body;
        OffscreenCanvasRenderingContext2D.prototype.getImageData = () => ({data: [0, 0, 0, 0, 99, 99, 99, 0]});
        console.error("bad", 7); alert("hello"); Promise.reject(new Error("later")); missing();
    </script>"""
    problems = asyncio.run(render(page, ["p", "#chart"])).problems
    expected = ["gone.js", "bad 7", "alert()", "later", "line 4 of the page: ReferenceError", "blank", "#chart"]
    assert [sum(words in problem for problem in problems) for words in expected] == [1] * len(problems)
    assert all(problem.endswith(".") and "\n" not in problem for problem in problems)


@needs_browser
def test_a_bad_selector_is_the_users_mistake():
    with pytest.raises(InputError, match="not a CSS selector"):
        asyncio.run(render("<p>hello", ["p", "p[["]))


@needs_browser
def test_the_page_reaches_no_network_or_file_even_without_bubblewrap(tmp_path, monkeypatch):
    monkeypatch.setattr(chrome, "_confinement", lambda *_: [])  # as on macOS
    monkeypatch.setattr(browser, "MAX_PROBLEMS", 99)
    (private := tmp_path / "private.js").write_text("document.body.id = 'read'")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        stream, datagram = (f"127.0.0.1:{listener.getsockname()[1]}" for listener in (tcp, udp))
        page = f"""<link rel="preconnect" href="http://{stream}"><p>hello<script src="{private.as_uri()}"></script>
        <script>
            fetch("http://{stream}").catch(() => 0);
            new WebSocket("ws://{stream}");
            const urls = ["stun:{datagram}", "turn:{stream}?transport=tcp"];
            const peer = new RTCPeerConnection({{iceServers: [{{urls, username: "a", credential: "b"}}]}});
            peer.createDataChannel("c");
            peer.setLocalDescription();
            open("http://{stream}");
            onload = () => location = "http://{stream}/away";
        </script>"""
        problems = " ".join(asyncio.run(render(page, ["#read"])).problems)
        assert select.select([tcp, udp], [], [], 0)[0] == []
    assert all(words in problems for words in (f"ws://{stream}", "Leaving the page", "private.js", "#read"))


@needs_browser
def test_an_endless_script_ends_with_a_problem(monkeypatch):
    monkeypatch.setattr(browser, "PAGE_SECONDS", 0.5)
    (problem,) = asyncio.run(render("<p>hello<script>for (;;);</script>")).problems
    assert "still busy" in problem


@needs_browser
def test_cancelling_leaves_no_process_or_folder(scratch, monkeypatch):
    async def cancel():
        earlier, begun = set(psutil.Process().children(recursive=True)), asyncio.Event()
        monkeypatch.setattr(browser._Visit, "note", lambda *_: begun.set())
        task = asyncio.create_task(render("<script>alert(1); for (;;);</script>"))
        await asyncio.wait_for(begun.wait(), 60)
        started = set(psutil.Process().children(recursive=True)) - earlier
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return {process.pid for process in started}

    started = asyncio.run(cancel())
    alive = {p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != psutil.STATUS_ZOMBIE}
    assert started and not started & alive
    assert not list(scratch.iterdir())


def test_a_browser_that_cannot_start_is_not_the_pages_failure(tmp_path, scratch, monkeypatch):
    (broken := tmp_path / "chromium").write_text("#!/bin/sh\necho no such library; exit 1")
    broken.chmod(0o755)
    monkeypatch.setattr(chrome, "find_browser", lambda: broken)
    with pytest.raises(HoneError, match="did not start: no such library"):
        asyncio.run(render("<p>hello"))
    assert not list(scratch.iterdir())

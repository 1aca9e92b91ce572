import asyncio
import sys
from pathlib import Path

import httpx
import pytest

from engine.assistant import agents, tools, web
from engine.assistant.chat import Manner, folded, say
from engine.assistant.corrections import save_correction
from engine.assistant.learn import propose
from engine.assistant.records import Conversation
from engine.episode import Message
from engine.errors import InputError
from engine.making import questions
from engine.making.draft import save
from engine.packs.library import load_pack

SERVER = f"{sys.executable} {Path(__file__).with_name('tiny_mcp_server.py')}"


def calling(call):
    return lambda prompt: f"It is {prompt.rpartition('Result:')[2].split()[0][:1]}." if "Result:" in prompt else call


def test_a_conversation_streams_is_saved_and_leaves_its_reasoning_behind(studio, wait, model, script):
    prompts, seen = [], []
    script(lambda prompt: prompts.append(prompt) or "<think>Hmm.</think>Hello there.")
    talk = wait(say(studio, Conversation(model=model), "Hi", seen.append))
    assert len({turn[-1].content for turn in seen}) > 3
    assert folded(talk.messages[1].content) == ("Hmm.", "Hello there.")
    talk = wait(say(studio, studio.shelves.chats.get(talk.id), "Write a Jupyter notebook"))
    assert "Hello there." in prompts[-1] and "Hmm." not in prompts[-1]
    assert (len(studio.shelves.chats.list()), len(studio.shelves.chats.get(talk.id).messages)) == (1, 4)
    assert 0 < talk.meter.tokens < talk.meter.context and talk.meter.tokens_per_second > 0
    assert talk.meter.skills == ["notebooks"]


def test_the_earliest_messages_make_room_and_a_stopped_reply_is_kept(studio, wait, model, script):
    script(lambda _: "word " * 500)
    talk = Conversation(model=model, messages=[Message("user", "old " * 40_000), Message("assistant", "Yes.")])

    async def stop_early():
        task = asyncio.create_task(say(studio, talk, "Go on", lambda turn: turn[-1].content and task.cancel()))
        await asyncio.wait([task])

    wait(stop_early())
    saved = studio.shelves.chats.get(talk.id)
    assert (saved.meter.left_out, len(saved.messages), 0 < len(saved.messages[-1].content) < 2000) == (2, 4, True)
    with pytest.raises(InputError, match="too long"):
        wait(say(studio, talk, "new " * 40_000))


def test_two_turns_at_once_are_both_kept(studio, wait, model, script):
    script(lambda _: "It writes </think> at the end.")
    first = wait(say(studio, Conversation(model=model), "Hi"))

    async def both():
        await asyncio.gather(*(say(studio, studio.shelves.chats.get(first.id), text) for text in "ab"))

    wait(both())
    assert [folded(m.content)[1] for m in studio.shelves.chats.get(first.id).messages[1::2]] == [
        first.messages[1].content
    ] * 3


def test_a_tool_is_off_until_it_is_turned_on_and_every_call_is_logged(studio, wait, model, script):
    script(calling('CALL calculate {"expression": "2 * 4"}'))
    assert not any(m.calls for m in wait(say(studio, Conversation(model=model), "Twice four?")).messages)
    assert studio.shelves.calls.all() == ()
    tools.switch("calculator", True)
    assert wait(say(studio, Conversation(model=model), "Twice four?")).messages[-1].content == "It is 8."
    assert [(call.tool, call.result) for call in studio.shelves.calls.all()] == [("calculate", "8")]


def test_an_mcp_servers_tool_is_called_through_the_tool_loop(studio, wait, model, script):
    script(calling('CALL add {"a": 2, "b": 3}'))
    tools.add_server("tiny", SERVER)
    with pytest.raises(InputError, match="No tool named “add”"):
        wait(say(studio, Conversation(model=model), "/use add two and three"))
    tools.switch("tiny", True)
    assert wait(say(studio, Conversation(model=model), "Add them")).messages[-1].content == "It is 5."
    assert [(call.arguments, call.result) for call in studio.shelves.calls.all()] == [({"a": 2, "b": 3}, "5")]


@pytest.fixture
def site(monkeypatch):
    """A stub resolver and transport: `inside.test` is private, and any other name serves one page."""
    asked, real = [], web.Web
    page = "<title>Ferries</title><p>The harbour ferry leaves the north pier every twenty minutes.</p>"

    async def resolve(host, port, **_):
        return [(2, 1, 6, "", ("10.0.0.1" if host == "inside.test" else "93.184.216.34", port))]

    def serve(request):
        asked.append(request.headers["host"])
        return httpx.Response(200, headers={"content-type": "text/html"}, stream=httpx.ByteStream(page.encode()))

    monkeypatch.setattr(web, "Web", lambda on_request: real(resolve, httpx.MockTransport(serve), on_request))
    return asked


def test_a_refused_fetch_is_logged_and_sends_nothing(studio, wait, model, script, site):
    script(calling('CALL web_fetch {"url": "http://inside.test/"}'))
    tools.switch("web-fetch", True)
    wait(say(studio, Conversation(model=model), "Look", manner=Manner(max_tokens=64)))
    assert (site, [call.result[:6] for call in studio.shelves.calls.all()]) == ([], ["Error:"])


def test_learn_cites_its_pages_and_trains_nothing_by_itself(studio, wait, model, site, monkeypatch):
    async def author(*_):
        async def fill(_, schema, __):
            [(name, about)] = schema["properties"].items()
            return {name: about["enum"][0] if "enum" in about else "How often does the harbour ferry leave?"}

        return fill, "a script"

    monkeypatch.setattr("engine.assistant.learn.author", author)
    monkeypatch.setattr(questions, "TRIES", 1)
    with pytest.raises(InputError, match="where to look"):
        wait(propose(studio, model, "When is the ferry?", None))
    draft = wait(propose(studio, model, "When is the ferry?", None, ["https://port.test/a", "http://inside.test/"]))
    pack = save(draft, draft.info.name)
    assert ({task.source for task in draft.tasks}, pack.info.source) == ({"https://port.test/a"}, "https://port.test/a")
    assert (site, studio.store.reports(), "inside.test" in draft.skipped[0].reason) == (["port.test"], [], True)


def test_corrections_keep_the_split_they_were_given():
    talks = [[Message("user", f"Ask w{n} x{n}"), Message("assistant", "Wrong")] for n in range(5)]
    places = [save_correction(talk, "Right") for talk in talks]
    assert places == ["train", "train", "probe", "eval", "train"]
    assert save_correction(talks[2], "Better") == "probe"
    splits = load_pack("corrections").splits
    assert [(task.answer, task.demo) for task in splits["probe"]] == [("Better", False)]
    assert [task.demo for task in splits["train"]] == [True] * 3


def test_an_agents_changes_wait_to_be_applied(studio, wait, model, script, tmp_path):
    (folder := tmp_path.resolve() / "project").mkdir()
    for name in ("a.txt", "b.txt", "c.txt"):
        (folder / name).write_text(f"{name}\n")
    (folder / "a.txt").chmod(0o640)
    edits = "echo new > a.txt; rm b.txt; mkdir -p b.txt .git; echo x > b.txt/e; chmod +x c.txt;"
    edits += " echo x > .git/config; ln -s /etc/passwd f"
    script(calling(f'CALL bash {{"command": "{edits}"}}'))
    first, second = wait(agents.work(studio, model, folder, "Tidy up", 2))
    assert [change.path for change in first.changes] == ["a.txt", "b.txt", "b.txt/e", "c.txt"]
    assert first.remarks == ["Left out, as links or odd files: 'f'."]
    assert "-a.txt\n+new\n" in first.diff and (folder / "a.txt").read_text() == "a.txt\n"
    agents.apply(studio.shelves.work, first.id)
    found = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert (found, (folder / "a.txt").stat().st_mode & 0o777) == (
        {"a.txt": "new\n", "c.txt": "c.txt\n", "b.txt/e": "x\n"},
        0o640,
    )
    assert (folder / "c.txt").stat().st_mode & 0o100
    with pytest.raises(InputError, match="has changed since"):
        agents.apply(studio.shelves.work, second.id)

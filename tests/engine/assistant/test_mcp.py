import asyncio
import sys
from pathlib import Path

import psutil
import pytest

from engine.assistant import mcp_servers
from engine.assistant.mcp_servers import connect
from engine.errors import InputError

TINY = [sys.executable, str(Path(__file__).with_name("tiny_mcp_server.py"))]


@pytest.fixture(autouse=True)
def no_process_is_left(monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.2)
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_a_real_server_is_listed_and_called_and_the_callers_error_is_not_wrapped(monkeypatch):
    monkeypatch.setenv("PRIVATE_SETTING", "1")

    async def use():
        async with connect("tiny", TINY) as server:
            assert [tool.name for tool in server.tools] == ["add", "fail", "hang", "environment", "picture", "die"]
            assert server.tools[0].json_schema == {"type": "object", "properties": {}}
            assert await server.call("fail", {}) == "Error: No luck."
            assert await server.call("picture", {}) == "[image: not shown]"
            assert (await server.call("unknown", {})).startswith("Error: ")
            assert (await server.call("add", {"a": "\ud800"})).startswith("Error: ")
            names = (await server.call("environment", {})).split()
            assert "PATH" in names and "PRIVATE_SETTING" not in names
            with monkeypatch.context() as patch:
                patch.setattr(mcp_servers, "CALL_SECONDS", 0.1)
                assert "did not answer" in await server.call("hang", {})
            assert await server.call("add", {"a": 2, "b": 3}) == "5"
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        asyncio.run(use())


def test_a_server_that_dies_gives_errors_as_text():
    async def use():
        async with connect("tiny", TINY) as server:
            return [await server.call("die", {}), await server.call("add", {})]

    assert all(text.startswith("Error: ") for text in asyncio.run(use()))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([], "has no command"),
        (["/no/such/program"], "No such file"),
        (["sh", "-c", "echo a key is missing >&2; exit 1"], "did not start.*a key is missing"),
        (["sleep", "60"], "did not answer within"),
    ],
)
def test_a_failure_to_start_names_its_cause(command, cause, monkeypatch):
    monkeypatch.setattr(mcp_servers, "START_SECONDS", 0.3 if "sleep" in command else 30)

    async def use():
        async with connect("broken", command):
            pass

    with pytest.raises(InputError, match=cause):
        asyncio.run(use())


def test_cancelling_again_and_again_leaves_no_process(tmp_path):
    async def use():
        async with connect("deaf", ["sh", "-c", 'touch "$0"; exec sleep 60', str(tmp_path / "started")]):
            pass

    async def cancel():
        task = asyncio.create_task(use())
        while not (tmp_path / "started").exists():
            await asyncio.sleep(0.01)
        while task.cancel():
            await asyncio.sleep(0.01)
        assert task.cancelled()

    asyncio.run(cancel())

"""The self-check's process: one line of JSON for each check, in the order of `diagnosis.NAMES`."""

import asyncio
import os
import shlex
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path

import httpx

from engine import mac
from engine.config import make_config
from engine.errors import HoneError, describe
from engine.events import Event, Progress
from engine.hello import hello
from engine.model import checks, tiny
from engine.paths import adapter_dir, data_dir, run_dir
from engine.planning.preflight import Check
from engine.report import Report
from engine.runtime import Runtime
from engine.sandbox.code import Tests, run_tests, sandbox_problem
from engine.sandbox.own import own_room
from engine.sandbox.room import Command
from engine.selfcheck import samples
from engine.selfcheck.diagnosis import NAMES
from engine.store.runs import Store
from engine.store.traces import Filter
from engine.studio import Studio

# Imported only on use, so nothing else would show that a bundle lacks one.
ON_USE = "bs4 docx jsonschema llguidance markdown_it mcp pypdfium2 python_calamine pyqtgraph qtawesome hf_xet".split()
ON_MAC = ["AppKit", "ServiceManagement"]


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise HoneError(otherwise)


class Trials:
    def __init__(self, studio: Studio, model: Path) -> None:
        self.studio, self.model = studio, model
        self.options = {"pack": str(samples.make_pack(data_dir() / "pâck")), "model": str(model), **samples.OPTIONS}

    async def _train(self) -> Report:
        ready = (await self.studio.preflight(make_config(self.options))).require()
        return await self.studio.wait(await self.studio.start(ready))

    async def paths(self) -> str:
        self.whole = await self._train()
        _expect(self.whole.status == "finished", self.whole.error)
        return "A whole run finished in a folder with accents and kanji in its name."

    async def resume(self) -> str:
        def cancel(run_id: str, event: Event) -> None:
            if isinstance(event, Progress) and (event.phase, event.done) == ("sft", 7):
                self.studio.listeners.clear()
                self.studio.runtime.submit(self.studio.cancel(run_id))

        self.studio.listeners.append(cancel)
        resumed = await self.studio.wait(await self.studio.resume((await self._train()).id))
        _expect(resumed.status == "finished", resumed.error)
        folders = (adapter_dir(run_dir(run.id), "sft") for run in (self.whole, resumed))
        return await self.studio.runtime.model.call(checks.same_adapters, *folders)

    async def store(self) -> str:
        with closing(Store()) as again, again.engine.connect() as connection:
            _expect(connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok", "The database is damaged.")
            _expect(again.report(self.whole.id) == self.whole, "A run came back changed.")
            found = len(list(again.traces.each(Filter(self.whole.id, text="Answer"))))
        _expect(found, "A search of the episodes found none.")
        return f"Reopened intact; a search found {found} episodes."

    async def code(self) -> str:
        _expect(not sandbox_problem(), sandbox_problem())
        for body, wanted in (("return 2 * x", True), ("import os; os._exit(0)", False)):
            passed, reason = await run_tests({"a.py": f"def f(x):\n    {body}"}, Tests("assert f(2) == 4", ["a"]))
            _expect(passed == wanted, f"The sandbox gave the wrong verdict: {reason}")
        _expect(
            [tried.advantage > 0 for tried in await hello()] == [True, True, False, False], "A task was marked wrongly."
        )
        async with own_room() as room:
            ran = await room.run(
                Command(f'cat <<< made > "$(mktemp)" && ! cat {shlex.quote(str(self.model))}/config.json')
            )
        _expect(not ran.status, f"The sandbox's shell lacks temporary files, or read one of ours: {ran.output[-200:]}")
        return "Confined code and shell commands reached nothing outside, and were graded rightly."

    async def api(self) -> str:
        ask = {"model": f"{self.whole.id}:sft", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 8}
        try:
            url = (await self.studio.serve("127.0.0.1", 0)).url
            async with httpx.AsyncClient(base_url=url, timeout=120, trust_env=False) as client:
                for path in ("/v1/chat/completions", "/anthropic/v1/messages"):
                    response = await client.post(path, json=ask)
                    _expect(response.is_success and response.json()["usage"], f"{path} answered {response.text[:200]}")
        finally:
            await self.studio.stop_serving()
        return "OpenAI's and Anthropic's routes answered."

    async def imports(self) -> str:
        for name in ON_USE + ON_MAC * mac.ON_MAC:
            import_module(name)
        with mac.awake():
            mac.strain()
            mac.opens_at_login()
        return "The libraries behind the window, the importers and the system's services load."

    async def all(self, report: Callable[[Check], None]) -> None:
        call = self.studio.runtime.model.call
        qwen = await call(tiny.make_model, self.model.with_name("4-bit"), tiny.QWEN3)
        sums = (checks.batching, checks.gradient, checks.devices, checks.variety, checks.four_bits, checks.reloading)
        trials: list[Callable[[], Awaitable[str]]] = [
            *(partial(call, check, qwen if check is checks.four_bits else self.model) for check in sums),
            *(self.paths, self.resume, self.store, self.code, self.api, self.imports),
        ]
        for name, trial in zip(NAMES, trials, strict=True):
            try:
                found = await trial()
                report(Check(name=name, status="pass" if found else "skip", detail=found or "There is no GPU here."))
            except Exception as error:
                traceback.print_exc()
                report(Check(name=name, status="fail", detail=describe(error)))


async def _main(studio: Studio, report: Callable[[Check], None]) -> None:
    model = await studio.runtime.model.call(tiny.make_model, data_dir() / "modèle", tiny.LLAMA)
    await (await asyncio.to_thread(Trials, studio, model)).all(report)


if __name__ == "__main__":
    lines = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), 1)  # whatever a library prints is not a finding
    with closing(Store()) as store, closing(Runtime()) as runtime:
        runtime.submit(
            _main(Studio(runtime, store), lambda check: print(check.model_dump_json(), file=lines, flush=True))
        ).result()

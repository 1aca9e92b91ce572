"""Run by test_faults.py on a small disk: fills it during SFT and during RL, and makes room again each time."""

import json
import os
import shutil
import sys
from pathlib import Path

disk, options = Path(sys.argv[1]), json.loads(sys.argv[2])
os.environ["HONE_HOME"] = str(disk)

from app.cli.console import open_studio  # noqa: E402
from engine.config import make_config  # noqa: E402
from engine.errors import HoneError  # noqa: E402
from engine.events import Progress  # noqa: E402


async def work(studio):
    ready, moments, messages = (await studio.preflight(make_config(options))).require(), {("sft", 7), ("rl", 1)}, []
    whole = await studio.wait(await studio.start(ready))

    def fill(_, event):
        if isinstance(event, Progress) and (event.phase, event.done) in moments:
            moments.remove((event.phase, event.done))
            with (disk / "ballast").open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free)

    studio.listeners.append(fill)
    run_id = await studio.start(ready)
    for _ in range(2):
        try:
            messages.append((await studio.wait(run_id)).error)
        except HoneError as error:
            messages.append(str(error))
        (disk / "ballast").unlink()
        await studio.resume(run_id)
    return [*messages, (await studio.wait(run_id)).scoreboard == whole.scoreboard]


with open_studio() as opened:
    print(json.dumps(opened.runtime.submit(work(opened)).result()))

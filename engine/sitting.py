"""A run's pipeline, set up from its folder: in this process, or in each of its ranks."""

import asyncio
import io
import tarfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.envs.registry import make_environment, playable
from engine.episode import Episode, Stage
from engine.events import Activity
from engine.hub.files import ModelFiles, find_model
from engine.manifest import read_run_folder
from engine.order import mixed
from engine.planning.memory import budget_gb
from engine.ranks.team import Team
from engine.sandbox.code import require_sandbox

if TYPE_CHECKING:
    from engine.training.model import Call, Model

Load = Callable[[ModelFiles, str], Awaitable["Model"]]


@dataclass(frozen=True)
class Post:
    """What a process lends to the work that it does."""

    load: Load
    call: "Call"  # waits while the run is paused
    tell: Callable[[str, Any], None]  # an "event", or "progress" as a phase, how much is done, and the total
    team: Team = field(default_factory=Team)
    scratch: Path = Path()


def archive(folder: Path) -> bytes:
    """Only rank 0 writes to the run's folder. The others work in copies, so no disk need be shared."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        tar.add(folder, ".", filter=lambda entry: None if entry.name.endswith((".lock", ".partial")) else entry)
    return packed.getvalue()


async def sit(post: Post, folder: Path | bytes, scored: Mapping[Stage, Sequence[Episode]], uses: int) -> None:
    if isinstance(folder, bytes):
        with tarfile.open(fileobj=io.BytesIO(folder)) as tar:
            tar.extractall(folder := post.scratch / "run")
    manifest, pack = await asyncio.to_thread(read_run_folder, folder)
    config = manifest.config
    if pack.info.runs_code:
        await asyncio.to_thread(require_sandbox)
    pack = await asyncio.to_thread(playable, pack, config.episode)
    files = await asyncio.to_thread(find_model, manifest.base_model, manifest.model_revision)
    model = await post.load(files, config.weights)
    env = await asyncio.to_thread(make_environment, pack, config.episode)

    from engine.model.device import cap_memory, take_peak_gb  # MLX and transformers are in by now
    from engine.training.pipeline import pipeline
    from engine.training.run import Run

    run = Run(
        config,
        env,
        pack.splits["train"],
        mixed(pack.splits["eval"], lambda task: task.kind, [0])[: config.eval_tasks],
        replace(model, call=post.call),
        manifest.plan,
        folder,
        lambda event: post.tell("event", event),
        lambda *progress: post.tell("progress", progress),
        post.team,
    )
    await model.call(cap_memory, max(budget_gb(manifest.hardware, config), manifest.plan.peak_gb))
    take_peak_gb()
    run.emit(Activity("working"))
    await pipeline(run, pack.splits["probe"], scored, uses)

"""An adapter for one request: the pipeline's own SFT, on units of the sources."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine.assistant.units import Unit
from engine.config import make_config
from engine.envs.registry import make_environment
from engine.episode import Task
from engine.packs.pack import Pack, PackInfo
from engine.paths import adapter_dir
from engine.planning.duration import tokens_per_second
from engine.planning.memory import make_plan
from engine.planning.workload import measure_workload
from engine.serve.desk import Desk
from engine.studio import Studio

EPOCHS, MAX_STEPS, LEAST_STEPS = 4, 24, 4
FENCES = {"python": "python", "html": "html", "js": "javascript", "css": "css"}


def shown(unit: Unit) -> str:
    return f"```{FENCES[unit.kind]}\n{unit.text}\n```" if unit.kind in FENCES else unit.text


def request_for(unit: Unit) -> str:
    """One that the unit would answer, made from its own name and docstring."""
    with suppress(SyntaxError, IndexError):
        if unit.kind == "python" and isinstance(node := ast.parse(unit.text).body[-1], ast.FunctionDef):
            about = (ast.get_docstring(node) or "").partition("\n")[0]
            return f"Write a Python function {node.name}({ast.unparse(node.args)}). {about}".strip()
    return (
        f"Write {unit.title} in {FENCES[unit.kind]}."
        if unit.kind in FENCES
        else f"Explain {unit.title or unit.origin}."
    )


async def adapt(
    studio: Studio, desk: Desk, instructions: str, units: Sequence[Unit], seconds: float, folder: Path
) -> tuple[Path | None, int]:
    """Gives where it was saved, and its steps. Nothing, if too few fit in the time."""
    from engine.model.adapter import load_adapter
    from engine.training.run import Run
    from engine.training.sft import demonstrations, train_sft

    tasks = tuple(Task(str(at), request_for(unit), shown(unit), demo=True, label="") for at, unit in enumerate(units))
    info = PackInfo(name="sources", environment="reply", instructions=instructions)
    pack, config = Pack(info, folder, "", (), {"train": tasks, "eval": (), "probe": ()}), make_config({})
    env, files, machine = make_environment(pack, config.episode), desk.candidate.files, await studio.machine()
    work = await measure_workload(pack, env)
    step_seconds = (
        2 * (work.shared + config.sft.batch_size * work.own) / tokens_per_second(files.name, files.shape, machine)
    )
    if (steps := min(int(seconds / step_seconds), MAX_STEPS)) < LEAST_STEPS:
        return None, 0
    config = make_config({"sft.max_steps": steps, "sft.epochs": EPOCHS, "rl.enabled": False})
    model, plan = (
        replace(desk.model, call=studio.runtime.model.call_patiently),
        make_plan(files.shape, machine, config, work),
    )
    run = Run(config, env, tasks, (), model, plan, folder, lambda _: None, lambda *_: None)
    own = desk.candidate.adapter
    start = await (model.call(load_adapter, own) if own else model.call(model.network.new_adapter, config.lora, 0))
    position = await train_sft(run, start, await demonstrations(run))
    return (adapter_dir(folder, "sft") if position.best else None), position.step

"""Everything that can be found wrong before training starts."""

import asyncio
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

import psutil
from pydantic import BaseModel

from engine.config import EpisodeConfig, RunConfig, with_reply_room
from engine.envs.harnesses import BUILT_IN, SHELL, harness_named, settled_episode
from engine.envs.registry import make_environment, playable
from engine.errors import InputError
from engine.hub.files import ModelFiles, find_model, tensor_names
from engine.packs.audit import USUAL_CONTEXT, Audit, audit
from engine.packs.library import load_pack
from engine.packs.pack import Pack
from engine.paths import data_dir
from engine.planning.duration import phase_work, tokens_per_second, within_budget
from engine.planning.harness import check_harness, try_harness
from engine.planning.machine import Machine
from engine.planning.memory import USABLE, Plan, budget_gb
from engine.planning.ranks import plan_ranks, speed_up
from engine.planning.workload import Workload, measure_workload, reply_tokens
from engine.sandbox.code import sandbox_problem
from engine.sandbox.container import ENGINES, find_program, is_running
from engine.wording import duration

MIN_GFLOPS = 12  # the reference BLAS reaches 3; OpenBLAS on one old core, 20
RUN_DISK_GB = 0.5


class Check(BaseModel):
    name: str
    status: Literal["pass", "warn", "fail", "skip"]
    detail: str  # for a warning or a failure, with its remedy


class Start(BaseModel):
    """The adapter that a run goes on from."""

    folder: Path  # where it was copied from
    digest: str
    first: str  # the run that began this line of rounds; empty for an adapter from the library
    round: int


@dataclass(frozen=True)
class Ready:
    """A run that can start."""

    config: RunConfig
    pack: Pack
    files: ModelFiles
    machine: Machine
    workload: Workload
    plan: Plan
    seconds: float
    start: Start | None


@dataclass
class Preflight:
    checks: list[Check] = field(default_factory=list)
    ready: Ready | None = None

    def add(self, name: str, fine: str, fail: str | None = None, warn: str | None = None) -> None:
        status: Literal["pass", "warn", "fail"] = "fail" if fail else "warn" if warn else "pass"
        self.checks.append(Check(name=name, status=status, detail=fail or warn or fine))

    def refuse_failures(self) -> None:
        for check in self.checks:
            if check.status == "fail":
                raise InputError(check.detail)

    def require(self) -> Ready:
        self.refuse_failures()
        assert self.ready
        return self.ready


def check_machine(machine: Machine) -> Preflight:
    result = Preflight()
    on_linux_cpu = machine.device == "CPU" and sys.platform == "linux"
    slow = f"Matrix products run at {machine.gflops:.0f} GFLOP/s. Install OpenBLAS: sudo apt install libopenblas0"
    result.add(
        "Device",
        f"{machine.device} on {machine.chip}, {machine.gflops:,.0f} GFLOP/s.",
        slow if on_linux_cpu and machine.gflops < MIN_GFLOPS else None,
        "Training on CUDA is untested." if machine.device == "CUDA" else None,
    )
    if on_linux_cpu:
        missing = "There is no C++ compiler, so training will be about half as fast. Install one: sudo apt install g++."
        result.add("Compiler", "g++ is there for MLX's CPU kernels.", warn=None if shutil.which("g++") else missing)
    return result


def check_disk(result: Preflight, needed_gb: float = RUN_DISK_GB) -> None:
    free = shutil.disk_usage(data_dir()).free / 1e9
    short = f"The run needs {needed_gb:.1f} GB of disk, and {data_dir()} has {free:.1f} GB free. Make room there."
    result.add("Disk", f"{free:,.0f} GB free.", short if free < needed_gb else None)


def check_up(machine: Machine) -> Preflight:
    """What `hone doctor` reports: the machine by itself, with no run in mind."""
    result = check_machine(machine)
    small = f"{machine.memory_gb:.1f} GB is tight even for the smallest model. Set lora.layers to train fewer blocks."
    result.add("Memory", f"{machine.memory_gb:.0f} GB.", warn=small if machine.memory_gb < 4 else None)
    check_disk(result)
    result.add("Sandbox", "Code that a model writes can be confined.", warn=sandbox_problem() or None)
    engines = ", ".join(filter(is_running, ENGINES))
    result.add("Containers", engines or "None is running. Only Harbor tasks that install software need one.")
    agents = [harness.name for harness in BUILT_IN if find_program(harness.words[0])] + ["Harbor"] * bool(
        find_program("harbor")
    )
    result.add("Harnesses", ", ".join([SHELL, *agents]))
    result.add("Data folder", str(data_dir()))
    result.add("Default model", machine.default_model)
    return result


def preflight(
    config: RunConfig, machine: Machine, base: ModelFiles | None = None, start: Start | None = None
) -> Preflight:
    """Blocks: it reads the pack, and may use the network. `base` is given when `model` names a run or an adapter."""
    result = check_machine(machine)
    try:
        episode = settled_episode(config.episode)
    except InputError as error:
        result.add("Harness", "", str(error))
        return result
    config = config.model_copy(update={"episode": episode})
    files = _check_model(model := Preflight(), base or config.model or machine.default_model, config.lora.modules)
    pack, workload = _check_pack(result, config, files.shape.context if files else USUAL_CONTEXT) or (None, None)
    result.checks += model.checks
    if not (pack and workload and files):
        return result
    config = _check_harness(result, config, pack, files.shape.context)
    config = config.model_copy(update={"model": config.model if start else files.name})
    if "max_new_tokens" not in config.episode.model_fields_set:
        config = with_reply_room(config, reply_tokens(pack))
    if start:
        stages = " and ".join(["SFT"] * config.sft.enabled + ["RL"] * config.rl.enabled)
        result.add("Round", f"Number {start.round}: {stages}, starting from {config.model}, which it must beat.")
    try:
        config, hosts, plan = plan_ranks(files.shape, machine, config, workload)
    except InputError as error:
        result.add("Ranks", "", str(error))
        return result
    if len(hosts) > 1:
        others = dict.fromkeys(host.ssh for host in hosts if not host.local)
        result.add("Ranks", f"{len(hosts)} share the work, on {', '.join(['this machine', *others])}.")
    speed = tokens_per_second(files.name, files.shape, machine) * speed_up(hosts)
    if config.minutes:
        config = _check_time(result, config, lambda own: sum(phase_work(own, files.shape, workload).values()) / speed)
    _check_memory(result, plan, machine, config)
    check_disk(result, RUN_DISK_GB + (0 if files.installed else files.shape.stored_gb))
    if all(check.status != "fail" for check in result.checks):
        seconds = sum(phase_work(config, files.shape, workload).values()) / speed
        result.ready = Ready(config, pack, files, machine, workload, plan, seconds, start)
    return result


@lru_cache(maxsize=2)  # the window asks again whenever any setting changes
def _rehearse(pack: Pack, config: EpisodeConfig, context: int) -> tuple[Workload | None, Audit]:
    env, runs = make_environment(pack, config), playable(pack, config)
    found = asyncio.run(audit(runs, context, quick=True, env=env))
    if left_out := sum(map(len, pack.splits.values())) - sum(map(len, runs.splits.values())):
        found.warnings.append(f"{left_out:,} tasks cannot run here, and are left out. `hone pack check` says why.")
    return None if found.unfit else asyncio.run(measure_workload(runs, env)), found


def _check_pack(result: Preflight, config: RunConfig, context: int) -> tuple[Pack, Workload] | None:
    try:
        pack = load_pack(config.pack)
        if pack.evaluation_only:
            raise InputError(f"{pack.info.name} is for evaluation only. Use `hone eval MODEL --pack {config.pack}`.")
        work, found = _rehearse(pack, config.episode, context)
    except InputError as error:
        result.add("Pack", "", str(error))
        return None
    problems, warnings = found.unfit + found.broken_demonstrations * config.sft.enabled, found.gaps + found.warnings
    demos, probe = sum(found.demonstrations.values()), len(pack.splits["probe"])
    if not config.rl.enabled and not (config.sft.enabled and demos):
        problems.append("There is nothing to train: RL is off, and SFT is off or has no demonstrations.")
    if config.sft.enabled and not demos:
        warnings = ["The pack has no demonstrations, so SFT is skipped. A small model rarely learns from RL alone."]
    counts = f"{len(pack.splits['train']):,} training tasks, {demos:,} of them demonstrated; a probe of {probe:,}."
    result.add("Pack", counts, next(iter(problems), None), " ".join(warnings[-2:]) or None)
    return (pack, work) if work else None


def _check_harness(result: Preflight, config: RunConfig, pack: Pack, context: int) -> RunConfig:
    if not (harness := harness_named(config.episode.harness)):
        return config
    try:
        check_harness(config.episode, pack, context)
        try_harness(config.episode, playable(pack, config.episode))
    except InputError as error:
        result.add("Harness", "", str(error))
        return config
    if harness.shell or not config.sft.enabled:
        opened = (
            "In a container, a task that asks for the network gives it to the harness too." * config.episode.network
        )
        result.add("Harness", f"{harness.name}, which can reach only its own episode's address.", warn=opened)
        return config
    skipped = "Hone cannot demonstrate tasks through a harness that it does not know, so SFT is skipped."
    result.add("Harness", "", None if config.rl.enabled else skipped, skipped)
    return config.model_copy(update={"sft": config.sft.model_copy(update={"enabled": False})})


def _check_model(result: Preflight, model: str | ModelFiles, modules: list[str]) -> ModelFiles | None:
    try:
        files = find_model(model) if isinstance(model, str) else model
    except InputError as error:
        result.add("Model", "", str(error))
        return None
    size = files.shape.stored_gb
    tensors = " ".join(tensor_names(files.folder)) if modules and files.installed else ""
    unknown = [
        f"lora.modules names {m}, which this model lacks." for m in modules if tensors and f".{m}." not in tensors
    ]
    state = "Installed." if files.installed else f"About {size:.1f} GB will be downloaded first."
    result.add("Model", state, next(iter(unknown), None))
    return files


def _check_time(result: Preflight, config: RunConfig, seconds: Callable[[RunConfig], float]) -> RunConfig:
    planned = within_budget(config, seconds)
    steps = [f"{planned.sft.max_steps} of SFT"] * planned.sft.enabled + [
        f"{planned.rl.steps} of RL"
    ] * planned.rl.enabled
    short = f"Scoring and one step of each stage take about {duration(seconds(planned))} here. Allow more minutes."
    result.add(
        "Time", f"Steps that fit: {' and '.join(steps)}.", short if seconds(planned) > 60 * config.minutes else None
    )
    return planned


def _check_memory(result: Preflight, plan: Plan, machine: Machine, config: RunConfig) -> None:
    limit = min(config.memory_gb or machine.memory_gb, USABLE * machine.memory_gb)
    free = (psutil.virtual_memory().available + psutil.Process().memory_info().rss) / 1e9
    needs = f"The run needs about {plan.peak_gb:.1f} GB of memory"
    remedy = "Choose a smaller model, or train fewer blocks with lora.layers."
    warning = None
    if plan.peak_gb > budget_gb(machine, config):
        warning = f"{needs}, which leaves little of this machine's {machine.memory_gb:.0f} GB. {remedy}"
    elif plan.peak_gb > free and machine.device != "CUDA":
        warning = f"{needs}, and {free:.1f} GB is free now. Close other programs first."
    allowed = "memory_gb allows" if limit == config.memory_gb else "this machine can spare"
    short = f"{needs}, but {allowed} {limit:.1f} GB. {remedy}"
    result.add(
        "Memory",
        f"About {plan.peak_gb:.1f} of {machine.memory_gb:.0f} GB.",
        short if plan.peak_gb > limit else None,
        warning,
    )

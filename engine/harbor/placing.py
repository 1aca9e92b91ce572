"""Where a task can run on this machine, or why it cannot."""

import re
from contextlib import AbstractAsyncContextManager

from engine.config import EpisodeConfig
from engine.errors import InputError
from engine.harbor import program
from engine.harbor.dockerfile import read_layout
from engine.harbor.task import HarborTask, variables
from engine.mac import ON_MAC
from engine.sandbox.code import sandbox_problem
from engine.sandbox.container import ENGINES, Image, container_room, is_running
from engine.sandbox.own import own_room
from engine.sandbox.room import Room

COMMAND = r"(?m)(?:^|[;&|(])\s*(?:sudo )?"
DOWNLOADS = re.compile(
    COMMAND + r"(apt(?:-get)? (?:-\S+ )*(?:update|install)|(?:pip3?|uv pip|npm) install(?! --no-index)|uvx|"
    r"(?:curl|wget|git clone) .*https://)"
)
TOPS = ("app", "logs", "tests", "solution", "tmp", "root", "home", "etc", "opt", "var", "output")
ALLOW = "Set episode.network=true to allow that"


def runtime_for(task: HarborTask, config: EpisodeConfig) -> str:
    """Raises, with the reason, if there is none. Blocks."""
    place = task.settings.environment
    phases = [step.verifier for step in task.steps]
    unsupported = {
        "several containers": any((task.folder / "environment").glob("docker-compose.y*ml")),
        "a GPU": place.gpus,
        "Windows": place.os != "linux",
        "MCP servers": place.mcp_servers,
        "a separate verifier": any(phase.environment or phase.environment_mode == "separate" for phase in phases),
    }
    for need in (need for need, has in unsupported.items() if has):
        raise InputError(f"It needs {need}, which Hone does not provide.")
    if (fetch := DOWNLOADS.search(task.scripts)) and place.network_mode != "no-network" and not config.network:
        raise InputError(f"It downloads (“{fetch[1][:30]}”), so it needs a container with the network. {ALLOW}.")
    why = "Harbor's agents need a lasting terminal" if config.harness.startswith("harbor:") else _beyond_sandbox(task)
    if config.runtime in ("auto", "sandbox") and not why:
        if problem := sandbox_problem():
            raise InputError(problem)
        return "sandbox"
    if config.runtime == "sandbox":
        raise InputError(f"It needs a container, since {why}.")
    if config.runtime == "opensandbox":
        program.python()
        if not config.network:
            raise InputError(f"OpenSandbox runs tasks on another machine. {ALLOW}.")
        return config.runtime
    engines = [engine for engine in ENGINES if config.runtime in ("auto", engine) and is_running(engine)]
    if not engines and config.runtime != "auto":
        raise InputError(f"`{config.runtime}` is not installed, or not running.")
    if not engines:
        raise InputError(f"It needs a container, since {why}. Start Docker, Podman or Apple's container.")
    if engines[0] == "container" and not has_network(task, config):
        raise InputError(
            "Apple's container cannot cut the network, so both the task and episode.network must allow it."
        )
    return engines[0]


def has_network(task: HarborTask, config: EpisodeConfig) -> bool:
    """All or nothing: an allowlist, or a phase without it, means nothing."""
    modes = [phase.network_mode for step in task.steps for phase in (step.agent, step.verifier) if phase.network_mode]
    return config.network and {task.settings.environment.network_mode, *modes} == {"public"}


def _beyond_sandbox(task: HarborTask) -> str:
    try:
        layout = read_layout(task.folder / "environment")
    except InputError as error:
        return str(error)
    place = task.settings.environment
    needs = {
        "it runs in a prebuilt image": place.docker_image,
        "it downloads": DOWNLOADS.search(task.scripts),
        "it leaves a service running": task.serves,
    }
    paths = [place.workdir or layout.workdir, *(target for _, target in layout.copies)]
    tops = {*TOPS, *(re.escape(path.strip("/").partition("/")[0]) for path in paths)} - {""}
    said = "\n".join([task.scripts.replace('"$HONE_ROOT"', "$HONE_ROOT"), *(step.instruction for step in task.steps)])
    if ON_MAC and (absolute := re.search(rf"(?<![\w.}}$/~)-])(?<!\)\")/({'|'.join(tops)})\b", said)):
        return f"it uses the absolute path {absolute[0]}, and macOS cannot provide one"
    return next((need for need, has in needs.items() if has), "")


def open_room(task: HarborTask, digest: str, runtime: str, config: EpisodeConfig) -> AbstractAsyncContextManager[Room]:
    place, context = task.settings.environment, task.folder / "environment"
    if runtime == "sandbox":
        layout = read_layout(context)
        return own_room(place.workdir or layout.workdir, layout.copies, layout.variables | variables(place.env))
    if runtime == "opensandbox":
        from engine.harbor.bridge import harbor_room

        return harbor_room(task, runtime)
    name, source = (place.docker_image, None) if place.docker_image else (f"hone-task:{digest[:24]}", context)
    image = Image(name, source, place.build_timeout_sec, place.cpus, place.memory_mb)
    return container_room(runtime, image, place.workdir, variables(place.env), has_network(task, config))

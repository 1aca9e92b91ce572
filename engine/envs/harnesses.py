"""Outside agents: how each is started in a room, with nothing of the user's but the program itself."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from engine.config import EpisodeConfig
from engine.envs.protocol import Entrance
from engine.errors import InputError
from engine.harbor import program
from engine.sandbox.container import find_program
from engine.sandbox.room import Command, Ran, Room

SHELL, HARBOR = "shell", "harbor:"


@dataclass(frozen=True)
class Harness:
    name: str
    words: Sequence[str]  # in which {instruction} and {url} are filled in
    variables: Mapping[str, str] = field(default_factory=dict)
    install: str = ""
    tokens: int = 0  # of its own prompt, roughly
    shell: tuple[str, str] | None = None  # the tool and argument that run a command, for demonstrations
    finish: str = ""  # a command that tells it the work is done, if a reply without a call does not
    files: Sequence[str] = ()  # that it needs, besides its program


CODEX_SERVER = 'model_providers.hone={name="Hone",base_url="{url}/v1",env_key="OPENAI_API_KEY",wire_api="responses"}'
BUILT_IN = [
    Harness(
        "mini-swe-agent",
        shlex.split("mini --model openai/hone --agent-class default --cost-limit 0 --task={instruction}"),
        {"MSWEA_CONFIGURED": "1", "MSWEA_COST_TRACKING": "ignore_errors", "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        "uv tool install mini-swe-agent",
        900,
        ("bash", "command"),
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ),
    Harness(
        "claude-code",
        shlex.split("claude --print --bare --dangerously-skip-permissions --model hone -- {instruction}"),
        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTO_COMPACT": "1", "IS_SANDBOX": "1"},
        "npm install -g @anthropic-ai/claude-code",
        2000,
        ("Bash", "command"),
    ),
    Harness(
        "codex",
        [
            *shlex.split("codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox --model hone"),
            *("-c", "model_provider=hone", "-c", CODEX_SERVER, "--disable", "multi_agent", "--", "{instruction}"),
        ],
        {},
        "npm install -g @openai/codex",
        9000,
        ("exec_command", "cmd"),
    ),
]
NAMES = [SHELL, *(harness.name for harness in BUILT_IN)]


def harness_named(text: str, files: Sequence[str] = ()) -> Harness | None:
    """None for Hone's own shell agent. What is no harness's name is a command."""
    if text == SHELL:
        return None
    try:
        words = [] if text.startswith(HARBOR) else shlex.split(text)
    except ValueError as error:
        raise InputError(f"“{text}” cannot be read as a command: {str(error).lower()}.") from None
    return next((harness for harness in BUILT_IN if harness.name == text), Harness(text, words, files=files))


def settled(text: str, base: Path) -> str:
    """A command with its files named in full, so that it means the same from any folder."""
    if text in NAMES or text.startswith(HARBOR) or not (harness := harness_named(text)):
        return text
    first, *rest = (str(Path(word).expanduser()) if word.startswith("~/") else word for word in harness.words or [text])
    words = [os.path.abspath(base / word) if os.path.isfile(base / word) else word for word in (first, *rest)]  # noqa: PTH100, PTH113
    return shlex.join([words[0] if "/" in first else first, *words[1:]])


def settled_episode(config: EpisodeConfig) -> EpisodeConfig:
    files = [str(Path(name).expanduser().absolute()) for name in config.harness_files]
    return config.model_copy(update={"harness": settled(config.harness, Path()), "harness_files": tuple(files)})


def installed(harness: Harness) -> tuple[str, list[Path]]:
    """Its program on this machine, and all that the sandbox must show for that to run."""
    if harness.name.startswith(HARBOR):
        return str(program.python()), []
    if not (found := find_program(harness.words[0] if harness.words else "")):
        remedy = (
            f"Install it with: {harness.install}" if harness.install else f"The built-in ones are {', '.join(NAMES)}."
        )
        raise InputError(f"The harness {harness.name} is not installed. {remedy}")
    path = Path(found).absolute()
    path = path if (path.parents[1] / "pyvenv.cfg").exists() else path.resolve()  # an environment's python is a link
    return str(path), [*_needs(path), *own_files(harness)]


def own_files(harness: Harness) -> list[Path]:
    """Those that its command names, and those of episode.harness_files."""
    for missing in (name for name in harness.files if not Path(name).exists()):
        raise InputError(f"episode.harness_files names {missing}, which is not there.")
    named = [word for word in harness.words[1:] if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
    return list(map(Path, [*named, *harness.files]))


def _needs(path: Path) -> list[Path]:
    if (settings := path.parents[1] / "pyvenv.cfg").exists():
        homes = re.findall(r"(?m)^home = (.*)/bin$", settings.read_text(encoding="utf-8"))
        bases = {(settings.parent / "bin" / "python").resolve().parents[1], *map(Path, homes)}
        # Only the parts of a Python, since an environment may have been made in a project's own folder.
        parts = [base / part for base in (settings.parent, *bases) for part in ("bin", "lib", "Python", "Resources")]
        return [settings, *filter(Path.exists, parts)]
    if packages := [parent for parent in path.parents if parent.name == "node_modules"]:
        return [packages[-1], *(Path(node).resolve() for node in [find_program("node")] if node)]
    if re.fullmatch(r"python[\d.]*", path.name) and (libraries := list(path.parents[1].glob("lib/*python3*"))):
        return [path, *libraries]
    return [path]


async def launch(harness: Harness, room: Room, here: bool, instruction: str, entrance: Entrance, user: str) -> Ran:
    """`here` means the room has this machine's programs. In a container, the harness must be in the image."""
    url, key = f"http://127.0.0.1:{entrance.port}", entrance.key
    variables = {
        **{"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": key},
        **{"ANTHROPIC_BASE_URL": f"{url}/anthropic", "ANTHROPIC_API_KEY": key},
        **{"HONE_URL": url, "HONE_KEY": key, "HONE_INSTRUCTION": instruction, **harness.variables},
    }
    command = Command("", 24 * 3600, variables, user, port=entrance.port)  # the door keeps the time
    if harness.name.startswith(HARBOR):
        from engine.harbor.bridge import harbor_agent

        return await harbor_agent(harness.name.removeprefix(HARBOR), room, command, instruction, url)
    for path in () if here else own_files(harness):
        await room.put([path], shlex.quote(str(path if path.is_dir() else path.parent)))
    first, programs = installed(harness) if here else (harness.words[0], [])
    words = [word.replace("{url}", url).replace("{instruction}", instruction) for word in harness.words[1:]]
    node = "".join(f'PATH={shlex.quote(str(path.parent))}:"$PATH" ' for path in programs if path.name == "node")
    return await room.run(replace(command, script=f"{node}exec {shlex.join([first, *words])}", programs=programs))

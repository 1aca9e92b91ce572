"""A Harbor task's folder, read as it is. `${VAR}` in it is never filled in from this machine: a task is untrusted."""

import hashlib
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from engine.errors import InputError

MAX_MB, MAX_FILES = 2048, 50_000
CANARY_LINES = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+", re.IGNORECASE)
CANARY = re.compile(r"canary[ -]?(guid|string)|never appear in training", re.IGNORECASE)
SERVICE = re.compile(r"(?m)(?<![&>|])&[ \t]*$|^\s*(nohup|setsid|service|systemctl|nginx)\b|--daemon")
CLUTTER = (".DS_Store", ".git", "__pycache__")


class Table(BaseModel):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True, allow_inf_nan=False)


class Phase(Table):
    timeout_sec: float | None = Field(default=None, gt=0)
    user: str = ""
    env: dict[str, str] = {}
    network_mode: str | None = None
    environment_mode: str | None = None
    environment: dict[str, Any] | None = None


class Place(Table):
    docker_image: str = Field(default="", pattern=r"^(\w\S*)?$")
    os: str = "linux"
    cpus: float = 1
    memory_mb: int = 2048
    gpus: int = 0
    workdir: str = ""
    env: dict[str, str] = {}
    network_mode: str = "public"
    build_timeout_sec: float = 600
    mcp_servers: list[Any] = []

    @model_validator(mode="before")
    @classmethod
    def _older_spellings(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        older: dict[str, Any] = {"network_mode": "no-network"} if given.get("allow_internet") is False else {}
        if size := re.fullmatch(r"([\d.]+) ?([GMK])i?B?", str(given.get("memory", "")).strip(), re.IGNORECASE):
            older["memory_mb"] = int(float(size[1]) * 1024 ** ("KMG".index(size[2].upper()) - 1))
        return older | given


class StepTable(Table):
    name: str = Field(pattern=r"^\w[\w .-]*$")
    min_reward: float | dict[str, float] | None = None
    agent: Phase = Phase()
    verifier: Phase = Phase()


class About(Table):
    name: str = ""
    version: str = ""


class Settings(Table):
    """task.toml."""

    task: About = About()
    agent: Phase = Phase()
    verifier: Phase = Phase()
    solution: Phase = Phase()
    environment: Place = Place()
    steps: list[StepTable] = []
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"


@dataclass(frozen=True)
class Step:
    name: str  # empty in a task of one step
    instruction: str
    tests: list[Path]  # laid over each other
    solution: Path | None
    files: Path | None  # added to the working folder first; its setup.sh is run
    agent: Phase
    verifier: Phase
    least: dict[str, float]  # rewards below which the task ends here


@dataclass(frozen=True)
class HarborTask:
    folder: Path
    settings: Settings
    steps: list[Step]
    canary: bool  # it asks not to be trained on

    @cached_property
    def scripts(self) -> str:
        """Its tests, solutions and set-up, which say what it needs."""
        folders = {folder for step in self.steps for folder in (*step.tests, step.solution, step.files) if folder}
        paths = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".sh", ".py")]
        return "\n".join(text_of(path) for path in sorted(paths) if path.is_file())

    @property
    def serves(self) -> bool:
        """Its reference solution leaves something running, for the tests to talk to."""
        solutions = [text_of(step.solution / "solve.sh") for step in self.steps if step.solution]
        return any(SERVICE.search(text) and not re.search(r"(?m)^\s*wait\b", text) for text in solutions)


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_task(folder: Path) -> HarborTask:
    """Errors name the file, and leave naming the task to the caller."""
    try:
        settings = Settings.model_validate(tomllib.loads(toml := text_of(folder / "task.toml")))
    except OSError as error:
        raise InputError(f"task.toml cannot be read: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"task.toml, {'.'.join(map(str, first['loc'][:3]))}: {first['msg'].lower()}") from None
    except ValueError as error:
        raise InputError(f"task.toml is not valid TOML: {error}") from None
    if not (settings.environment.docker_image or (folder / "environment").is_dir()):
        raise InputError("it has neither environment/ nor a docker_image")
    steps = [_step(folder, settings, table) for table in settings.steps or [None]]  # type: ignore[list-item]
    written = [text_of(path) for path in (*folder.glob("instruction.md"), *folder.glob("steps/*/instruction.md"))]
    built = map(text_of, folder.glob("environment/Dockerfile"))
    task = HarborTask(folder, settings, steps, False)
    canary = any(map(CANARY_LINES.match, written)) or CANARY.search("\n".join([toml, task.scripts, *written, *built]))
    return HarborTask(folder, settings, steps, bool(canary))


def _step(folder: Path, settings: Settings, table: StepTable | None) -> Step:
    own = folder / "steps" / table.name if table else folder
    where = f"steps/{table.name}/" if table else ""
    if not (own / "instruction.md").is_file():
        raise InputError(f"{where}instruction.md is missing")
    if not (instruction := CANARY_LINES.sub("", text_of(own / "instruction.md")).strip()):
        raise InputError(f"{where}instruction.md is empty")
    tests = [path for path in dict.fromkeys([folder / "tests", own / "tests"]) if path.is_dir()]
    if not any((path / "test.sh").is_file() for path in tests):
        raise InputError(f"{where}tests/test.sh is missing")

    def phase(name: str) -> Phase:
        whole, mine = getattr(settings, name), getattr(table or settings, name)
        return whole.model_copy(update=mine.model_dump(exclude_unset=True) | {"env": whole.env | mine.env})

    least = table.min_reward if table and table.min_reward is not None else {}
    return Step(
        table.name if table else "",
        instruction,
        tests,
        own / "solution" if (own / "solution" / "solve.sh").is_file() else None,
        own / "workdir" if table and (own / "workdir").is_dir() else None,
        phase("agent"),
        phase("verifier"),
        least if isinstance(least, dict) else {"reward": least},
    )


def variables(env: dict[str, str]) -> dict[str, str]:
    """`${VAR:-default}` is its default, and `${VAR}` is empty."""
    return {name: re.sub(r"^\$\{\w+(?::-(.*))?\}$", r"\1", value) for name, value in env.items()}


def digest_of(folder: Path) -> str:
    """Of every file's path and bytes. A link to a file of the task's own counts as that file."""
    digest, size, inside = hashlib.sha256(), 0, folder.resolve()
    names = (path.relative_to(folder) for path in folder.rglob("*"))
    for count, name in enumerate(sorted(name for name in names if not set(name.parts) & set(CLUTTER))):
        path = folder / name
        if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(inside)):
            raise InputError(f"{name} is a link to something other than a file of the task's own")
        if path.is_dir():
            continue
        if not path.is_file():
            raise InputError(f"{name} is not an ordinary file")
        if (size := size + path.stat().st_size) > MAX_MB * 2**20 or count > MAX_FILES:
            raise InputError(f"it is larger than the limit of {MAX_MB:,} MB and {MAX_FILES:,} files")
        with path.open("rb") as file:
            digest.update(bytes(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()

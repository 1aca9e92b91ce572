"""One typed config for a run, and the presets over it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from engine.errors import InputError

Preset = Literal["quick", "balanced", "deep"]
Algorithm = Literal["grpo", "dapo", "dr-grpo"]
Runtime = Literal["auto", "sandbox", "docker", "podman", "container", "opensandbox"]

MAX_STEPS, MAX_RANK, MAX_RANKS = 100_000, 256, 64


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LoraConfig(Section):
    rank: int = Field(
        default=16, ge=1, le=MAX_RANK, description="Size of the adapter. Larger learns more and needs more memory."
    )
    scale: float = Field(default=2.0, gt=0, description="How strongly the adapter's output counts.")
    layers: int = Field(
        default=0, ge=0, description="Train only the last N blocks, which is faster. 0 trains them all."
    )
    modules: list[str] = Field(
        default=[], description="Train only these layers of a block, such as q_proj. Empty trains all."
    )


class SftConfig(Section):
    enabled: bool = Field(default=True, description="Learn from the pack's demonstrations before RL.")
    epochs: int = Field(default=4, ge=1, le=1000, description="Passes over the demonstrations.")
    max_steps: int = Field(default=80, ge=1, description="Stop after this many updates, even within a pass.")
    batch_size: int = Field(default=4, ge=1, le=1024, description="Demonstrations in one update.")
    learning_rate: float = Field(default=6e-4, gt=0, description="Peak size of an update; it warms up, then falls.")
    checks: int = Field(
        default=1, ge=1, description="Times to score the eval split in the last half; the best is kept."
    )
    max_tokens: int = Field(default=2048, ge=16, description="A longer demonstration is cut here.")

    def steps(self, demos: int) -> int:
        return min(self.max_steps, -(-self.epochs * demos // min(self.batch_size, demos))) if demos else 0


class RlConfig(Section):
    enabled: bool = Field(default=True, description="Practise on the training tasks and learn from the reward.")
    steps: int = Field(default=4, ge=1, le=MAX_STEPS, description="Rounds of sampling and updating.")
    tasks_per_step: int = Field(default=12, ge=1, le=1024, description="Tasks tried in one step.")
    group_size: int = Field(
        default=4, ge=2, le=64, description="Attempts at each task, which are compared with each other."
    )
    learning_rate: float = Field(default=1e-5, gt=0, description="Peak size of an update; it warms up, then falls.")
    temperature: float = Field(default=1.0, ge=0.05, le=4, description="Randomness of the attempts.")
    clip_low: float = Field(default=0.2, gt=0, lt=1, description="How far one step may lower a token's probability.")
    clip_high: float = Field(default=0.2, gt=0, description="How far one step may raise a token's probability.")
    kl: float = Field(default=0.02, ge=0, description="Pull towards the model that RL started from.")
    entropy: float = Field(default=0.001, ge=0, description="Bonus for keeping the attempts varied.")
    average: Literal["episode", "token", "constant"] = Field(
        default="episode", description="Divide the loss by each episode's length, the step's tokens, or a constant."
    )
    scale_advantages: bool = Field(default=True, description="Divide advantages by the spread of their group.")
    refills: int = Field(
        default=0, ge=0, le=8, description="Times in a step that tied groups are replaced by new tasks."
    )
    forks: int = Field(
        default=2, ge=0, le=16, description="Extra attempts when all failed, each changing a token the model doubted."
    )
    overlong: float = Field(
        default=0.0, ge=0, le=1, description="The last share of a reply's token limit, which costs reward."
    )
    updates: int = Field(default=1, ge=1, le=64, description="Updates that one step's groups are divided between.")
    checks: int = Field(default=1, ge=1, description="Times to score the eval split; the best checkpoint is kept.")


class EpisodeConfig(Section):
    max_searches: int = Field(
        default=2, ge=1, le=32, description="Turns of searching before the model is asked for its answer."
    )
    max_new_tokens: int = Field(
        default=96, ge=1, le=8192, description="Longest reply in one turn. Unless set, it follows from the pack."
    )
    harness: str = Field(
        default="shell",
        min_length=1,
        description="The agent for Harbor tasks: shell, mini-swe-agent, claude-code, codex, harbor:NAME, or a command.",
    )
    harness_files: tuple[str, ...] = Field(
        default=(), description="Files and folders that your own harness needs, besides those in its command."
    )
    runtime: Runtime = Field(default="auto", description="Where Harbor tasks run. auto prefers Hone's own sandbox.")
    network: bool = Field(
        default=False, description="Let Harbor tasks that ask for the network have it, in a container."
    )
    max_turns: int = Field(
        default=0, ge=0, le=500, description="Turns of commands in a Harbor task. 0 follows the pack."
    )


class RunConfig(Section):
    pack: str = Field(default="handbook", min_length=1, description="A pack's name or folder.")
    model: str = Field(
        default="",
        description="A Hugging Face id, a folder, or a run or adapter to go on from. Empty suits the machine.",
    )
    preset: Preset = Field(default="quick", description="How long and how thoroughly to train.")
    minutes: float = Field(default=0, ge=0, description="A time budget, which sets each stage's steps. 0 for none.")
    alg: Algorithm = Field(
        default="grpo", description="The flavour of RL. Each is a starting point for the RL settings."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="The same seed repeats the same run.")
    weights: Literal["auto", "4bit"] = Field(
        default="auto", description="auto: as stored on a GPU, float32 on a CPU. 4bit: QLoRA on any device and model."
    )
    memory_gb: float = Field(
        default=0, ge=0, description="Memory that the run plans to stay under. 0 suits the machine."
    )
    ranks: int = Field(default=1, ge=1, le=MAX_RANKS, description="Processes on this machine that share the work.")
    hostfile: str = Field(default="", description="A JSON file of machines that share the work, as for mlx.launch.")
    eval_tasks: int = Field(default=48, ge=1, description="Tasks of the eval split that a check scores.")
    lora: LoraConfig = Field(default=LoraConfig(), description="Adapter")
    sft: SftConfig = Field(default=SftConfig(), description="SFT")
    rl: RlConfig = Field(default=RlConfig(), description="RL")
    episode: EpisodeConfig = Field(default=EpisodeConfig(), description="Episodes")


# The defaults above are the quick preset.
PRESETS: dict[Preset, dict[str, Any]] = {
    "quick": {},
    "balanced": {
        "eval_tasks": 96,
        "sft.epochs": 6,
        "sft.max_steps": 200,
        "sft.checks": 2,
        "rl.steps": 16,
        "rl.learning_rate": 3e-5,
        "rl.checks": 2,
    },
    "deep": {
        "eval_tasks": 300,
        "sft.epochs": 8,
        "sft.max_steps": 800,
        "sft.checks": 4,
        "rl.steps": 150,
        "rl.learning_rate": 3e-5,
        "rl.tasks_per_step": 24,
        "rl.group_size": 8,
        "rl.checks": 10,
    },
}

ALGORITHMS: dict[Algorithm, dict[str, Any]] = {
    "grpo": {},
    "dapo": {"rl.clip_high": 0.28, "rl.average": "token", "rl.kl": 0.0, "rl.refills": 2, "rl.overlong": 0.2},
    "dr-grpo": {"rl.average": "constant", "rl.scale_advantages": False},
}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"rl": {"steps": 3}} as {"rl.steps": 3}."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


DEFAULTS = flatten(RunConfig().model_dump())
BUDGETED = {"sft.max_steps", "rl.steps"}


def option_fields() -> dict[str, FieldInfo]:
    """By dotted name."""
    fields: dict[str, FieldInfo] = {}
    for name, info in RunConfig.model_fields.items():
        nested = type(info.default).model_fields if isinstance(info.default, BaseModel) else {}
        fields |= {f"{name}.{key}": own for key, own in nested.items()} or {name: info}
    return fields


def choices_of(info: FieldInfo) -> tuple[str, ...]:
    return get_args(info.annotation) if isinstance(info.default, str) else ()


def make_config(options: Mapping[str, Any]) -> RunConfig:
    """The preset, then the algorithm, then the user's own dotted options."""
    for key in options.keys() - DEFAULTS.keys():
        hint = "".join(f" Did you mean {match}?" for match in get_close_matches(key, DEFAULTS, n=1))
        raise InputError(f"Unknown option {key}.{hint}")
    chosen = _validate(options)
    for key in options.keys() & BUDGETED if chosen.minutes else ():
        raise InputError(f"A time budget sets {key} itself. Give minutes or {key}, not both.")
    return _validate({**PRESETS[chosen.preset], **ALGORITHMS[chosen.alg], **options})


def episode_with(config: EpisodeConfig, options: Mapping[str, Any]) -> EpisodeConfig:
    """For scoring and checking, where nothing else applies."""
    for key in (key for key in options if not key.startswith("episode.")):
        raise InputError(f"Only episode.* options apply here, and {key} is not one.")
    chosen = make_config(options).episode
    return config.model_copy(update=chosen.model_dump(exclude_unset=True))


def with_reply_room(config: RunConfig, tokens: int) -> RunConfig:
    return config.model_copy(update={"episode": config.episode.model_copy(update={"max_new_tokens": tokens})})


def own_options(config: RunConfig) -> dict[str, Any]:
    """The fewest options that make this config again."""
    chosen, implied = flatten(config.model_dump()), {**DEFAULTS, **PRESETS[config.preset], **ALGORITHMS[config.alg]}
    planned = BUDGETED if config.minutes else ()
    return {key: value for key, value in chosen.items() if value != implied[key] and key not in planned}


def _validate(options: Mapping[str, Any]) -> RunConfig:
    tree: dict[str, Any] = {}
    for key, value in options.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    try:
        return RunConfig.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][:2]))
        raise InputError(f"Option {key} cannot be {first['input']!r}: {first['msg'].lower()}.") from None


def parse_option(key: str, text: str) -> Any:
    """An option as typed. Pydantic reads numbers and booleans from text; only lists need splitting."""
    if isinstance(DEFAULTS.get(key), list | tuple):
        return [item.strip(" '\"") for item in text.strip("[] ").split(",") if item.strip()]
    return text.strip()


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    options = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes name=value, such as rl.steps=20, but got {assignment!r}.")
        options[key.strip()] = parse_option(key.strip(), text)
    return options

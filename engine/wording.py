"""Results in words and tables, the same in the terminal, the window and a saved report."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from engine.episode import STAGE_NAMES, STAGES, Message, Stage, ToolCall
from engine.report import Report, StageScore

EVIDENCE_METRICS = {"exact_quotes": "Exact quotes", "unsupported": "Unsupported claims", "invalid": "Invalid replies"}
CHOICE_METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "invalid": "Invalid replies"}
RECALLS = {"recall_answerable": "Right, when answerable", "recall_insufficient": "Right, when not"}


class Curve(NamedTuple):
    title: str
    stages: tuple[Stage, ...]
    meaning: str
    share: bool = False


CURVES = {
    "reward": Curve("Reward", ("rl",), "Mean score of attempts. Noisy: each step has new tasks."),
    "loss": Curve("Loss", ("sft", "rl"), "Should fall in SFT. Near zero is normal in RL."),
    "held_out": Curve("Held-out score", ("sft", "rl"), "Success on tasks that are never trained on.", True),
    "length": Curve("Length", ("rl",), "Tokens that the model writes in one attempt."),
    "kl": Curve("KL", ("rl",), "How far RL has moved the model from where it started."),
    "entropy": Curve("Entropy", ("rl",), "How varied the attempts are. At zero, RL has nothing to compare."),
    "ratio_gap": Curve("Ratio gap", ("rl",), "Disagreement between sampling and training. It should be tiny."),
    "no_signal": Curve(
        "Groups with no signal", ("rl",), "The share of tasks whose attempts all scored the same.", True
    ),
    "tokens_per_second": Curve("Tokens per second", ("sft", "rl"), "Episode tokens handled, shared ones included."),
    "memory_gb": Curve("Memory", ("sft", "rl"), "In use at the end of each step, in GB."),
}


def option_text(value: object) -> str:
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)


def part_name(name: str) -> str:
    return {"correct": "Correctness", "grounded": "Grounding", "json": "JSON"}.get(
        name, name.replace("_", " ").capitalize()
    )


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def spent(report: Report) -> str:
    return f"{report.status.capitalize()} after {duration(report.seconds)}, with a peak of {report.peak_gb:.1f} GB."


def exported_text(model: str, folder: Path) -> str:
    return f"{model} is in {folder}, with a model card. Hone reloaded the export, and it matches."


def interval(score: StageScore) -> str:
    return f"{100 * score.interval[0]:.1f}–{score.interval[1]:.1%}"


def headline(report: Report) -> list[str]:
    """Each stage's score, then the stage that was released."""
    scores = [f"{report.scoreboard[stage].success:.1%}" if stage in report.scoreboard else "–" for stage in STAGES]
    return [*scores, STAGE_NAMES[report.gate.released] if report.gate.released else "–"]


def scoreboard_table(board: Mapping[Stage, StageScore]) -> tuple[list[str], list[list[str]]]:
    """A header and rows, with a column for each stage."""
    stages = [stage for stage in STAGES if stage in board]
    scores = [board[stage] for stage in stages]
    answers = {key: f"Answered “{key[9:]}”" for s in scores for key in s.metrics if key.startswith("answered_")}
    cites = "unsupported" in scores[0].metrics
    chooses = "accuracy" in scores[0].metrics
    names = {
        (True, True): EVIDENCE_METRICS,
        (True, False): EVIDENCE_METRICS | RECALLS,
        (False, True): CHOICE_METRICS,
        (False, False): {"invalid": "Invalid replies"},
    }[cites, chooses]
    rows = [
        [
            "Grounded accuracy" if cites else "Balanced accuracy" if chooses else "Success",
            *(f"{s.success:.1%}" for s in scores),
        ],
        ["95% interval", *map(interval, scores)],
    ]
    for key, name in (names | answers).items():
        rows.append([name, *(f"{s.metrics[key]:.1%}" if key in s.metrics else "–" for s in scores)])
    rows.append(["Probe tasks", *(str(s.n) for s in scores)])
    if any(s.metrics["failures"] for s in scores):
        rows.append(["Could not be graded", *(f"{s.metrics['failures']:.0f}" for s in scores)])
    return ["", *(STAGE_NAMES[stage] for stage in stages)], rows


def call_text(call: ToolCall) -> str:
    if call.error:
        return f"Unreadable call: {call.arguments.get('text', '')}"
    arguments = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in call.arguments.items())
    return f"{call.name}({arguments})"


def message_text(message: Message) -> str:
    return "\n".join(filter(None, [message.content, *map(call_text, message.calls)]))


VERDICTS = {
    "passed-unaided": "Passed unaided",
    "accepted": "Accepted",
    "rejected": "Rejected",
    "unfinished": "Not finished",
}

"""Whether a pack can teach: its demonstrations pass its own grader, and every class is there."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from engine.config import EpisodeConfig
from engine.envs.protocol import Environment
from engine.envs.registry import make_environment
from engine.episode import SPLITS
from engine.packs.pack import Pack

LEAST_GAIN = 5  # tasks fixed, with none broken: the least that is beyond chance


@dataclass(frozen=True)
class Audit:
    pack: str
    documents: int
    tasks: dict[str, dict[str, int]]  # by split, then class
    demonstrations: dict[str, int]
    problems: list[str]


async def demonstration_problems(pack: Pack, env: Environment) -> list[str]:
    problems = []
    for task in pack.splits["train"]:
        if task.demo and not (episode := await env.run(task, env.expert(task))).success:
            scores = episode.outcome.scores if episode.outcome else ()
            why = " ".join(score.reason for score in scores if score.value < 1) or episode.failure
            problems.append(f"The demonstration {task.id} in train.jsonl fails the pack's own grader. {why}")
    return problems


async def solved_rows(pack: Pack) -> list[dict[str, Any]]:
    """Each task as the expert plays it: the conversation up to its last reply, and that reply."""
    env, rows = make_environment(pack, EpisodeConfig()), []
    for split, tasks in pack.splits.items():
        for task in tasks:
            *before, last = (await env.run(task, env.expert(task))).messages
            messages = [message.as_json() for message in before]
            rows.append(
                {"id": task.id, "split": split, "demo": task.demo, "messages": messages, "answer": last.content}
            )
    return rows


async def audit(pack: Pack) -> Audit:
    """Form, ids and overlap were checked when the pack was read."""
    problems = await demonstration_problems(pack, make_environment(pack, EpisodeConfig()))
    tasks = {str(split): Counter(task.answer for task in pack.splits[split]) for split in SPLITS}
    demos = Counter(task.answer for task in pack.splits["train"] if task.demo)
    if len(pack.splits["probe"]) < LEAST_GAIN:
        problems.append(f"With fewer than {LEAST_GAIN} probe tasks, nothing can ever pass the release gate.")
    for name in pack.info.classes:
        problems += [
            f"The {split} split has no task whose answer is “{name}”." for split in tasks if not tasks[split][name]
        ]
        if demos and not demos[name]:
            problems.append(f"No demonstration answers “{name}”, so SFT would teach the model never to.")
    return Audit(pack.info.name, len(pack.corpus), {s: dict(c) for s, c in tasks.items()}, dict(demos), problems)

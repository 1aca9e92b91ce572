"""Whether a pack can teach, and can tell whether it has. Form, ids and leaks were checked when it was read."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from engine.config import EpisodeConfig
from engine.envs.protocol import Environment, Scripted
from engine.envs.registry import make_environment
from engine.envs.terminal import Terminal
from engine.episode import SPLITS, Episode, Message, Task
from engine.order import spread
from engine.packs.pack import Pack
from engine.packs.splits import DECISIVE_PROBE
from engine.packs.task_audit import TaskCheck, check_tasks
from engine.sandbox.code import sandbox_problem

CHARS_PER_TOKEN = 4.0
USUAL_CONTEXT = 8192
LOPSIDED = 10  # one class's tasks to another's
# Reference answers that are graded: for a pack's own check and before a run, without code and with it.
THOROUGH, QUICK = (20_000, 500), (2000, 12)
LAZY_TASKS, LAZY_LIMIT = (60, 6), 0.5


@dataclass
class Audit:
    pack: str
    documents: int
    tasks: dict[str, dict[str, int]]  # by split, then class
    demonstrations: dict[str, int]
    longest_tokens: int = 0  # estimated
    unfit: list[str] = field(default_factory=list)  # nothing can be trained
    broken_demonstrations: list[str] = field(default_factory=list)  # SFT cannot
    gaps: list[str] = field(default_factory=list)  # it runs, but something cannot be learned or proved
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # all but the warnings
    harbor: list[TaskCheck] = field(default_factory=list)


def why_not(episode: Episode) -> str:
    scores = episode.outcome.scores if episode.outcome else ()
    return " ".join(score.reason for score in scores if score.value < 1) or episode.failure


async def solved_rows(pack: Pack) -> list[dict[str, Any]]:
    """Each task as the expert plays it: the conversation up to its last reply, and that reply."""
    env, rows = make_environment(pack, EpisodeConfig()), []
    for split, tasks in pack.splits.items():
        for task in tasks:
            *before, last = await solved(env, task)
            calls = {"tool_calls": [call.as_json() for call in last.calls]} if last.calls else {}
            messages, source = [message.as_json() for message in before], {"source": task.source} if task.source else {}
            rows.append(
                {"id": task.id, "split": split, "demo": task.demo, "messages": messages, "answer": last.content}
                | calls
                | source
            )
    return rows


async def solved(env: Environment, task: Task) -> list[Message]:
    """The expert's conversation. Where it needs no tool, nothing is run or graded."""
    if isinstance(env, Terminal):
        return env.outline(task)
    if not (env.tools or env.interactive):
        return [*(opening := env.opening(task)), (await env.expert(task).reply(opening, ())).message]
    messages = list((await env.run(task, env.expert(task))).messages)
    return messages[: max(at for at, message in enumerate(messages) if message.role == "assistant") + 1]


async def audit(pack: Pack, context: int = USUAL_CONTEXT, quick: bool = False, env: Environment | None = None) -> Audit:
    counts = {str(split): dict(Counter(task.kind or "all" for task in pack.splits[split])) for split in SPLITS}
    demos = Counter(task.kind or "all" for task in pack.splits["train"] if task.demo)
    found = Audit(pack.info.name, len(pack.corpus), counts, dict(demos))
    _check_sizes(found, pack)
    if pack.info.runs_code and (problem := await asyncio.to_thread(sandbox_problem)):
        found.unfit.insert(0, problem)
    elif isinstance(env := env or make_environment(pack, EpisodeConfig()), Terminal):
        await _check_harbor(found, pack, env, quick)
        _check_lengths(found, pack, env, context)
    elif any(pack.splits.values()):
        await _check_references(found, pack, env, (QUICK if quick else THOROUGH)[pack.info.runs_code])
        _check_lengths(found, pack, env, context)
        if not (pack.info.fixed_form or found.unfit):  # those graders are Hone's own, and its tests try them
            await _check_lazy(found, pack, env)
    found.problems = [*found.unfit, *found.broken_demonstrations, *found.gaps]
    return found


def _check_sizes(found: Audit, pack: Pack) -> None:
    probe, train = len(pack.splits["probe"]), found.tasks["train"]
    if pack.evaluation_only:
        found.warnings.append("It has only a probe, so it can score a model but cannot train one.")
        return
    if empty := [split for split in SPLITS if not pack.splits[split]]:
        found.unfit.append(f"The {empty[0]} split is empty. Add more tasks, and ones that are less alike.")
    elif probe < DECISIVE_PROBE:  # five fixed and none broken is the least that is beyond chance
        chance = "nothing can" if probe < 5 else "even a real gain will seldom"
        (found.gaps if probe < 5 and pack.info.environment != "terminal" else found.warnings).append(
            f"With only {probe} probe tasks, {chance} pass the gate. Add more."
        )
    for name in pack.info.classes:
        found.gaps += [
            f"The {split} split has no task whose answer is “{name}”."
            for split in SPLITS
            if name not in found.tasks[split]
        ]
        if found.demonstrations and name not in found.demonstrations:
            found.gaps.append(f"No demonstration answers “{name}”, so SFT would teach the model never to.")
    if train and max(train.values()) > LOPSIDED * min(train.values()):
        rare, common = (pick(train, key=train.__getitem__) for pick in (min, max))
        found.warnings.append(
            f"Training has {train[common]:,} tasks for “{common}”, and only {train[rare]} for “{rare}”."
        )


async def _check_references(found: Audit, pack: Pack, env: Environment, most: int) -> None:
    """An evidence task without a demonstration has no reference search, so it has nothing to try."""
    tasks = [task for tasks in pack.splits.values() for task in tasks if task.demo or not pack.corpus]
    for episode in await asyncio.gather(*(env.run(task, env.expert(task)) for task in spread(tasks, most))):
        if not episode.success:
            task = episode.task
            what = f"demonstration {task.id} in train.jsonl" if task.demo else f"answer to {task.id}"
            where = found.broken_demonstrations if task.demo and pack.corpus else found.unfit
            where.append(f"The {what} fails the pack's own grader. {why_not(episode)}")


async def _check_harbor(found: Audit, pack: Pack, env: Terminal, quick: bool) -> None:
    tasks = [task for tasks in pack.splits.values() for task in tasks]
    found.harbor = await check_tasks(env, spread(tasks, QUICK[1]) if quick else tasks, quick)
    lines: dict[str, list[str]] = defaultdict(list)
    for check in found.harbor:
        lines[check.status].append(f"{check.id}: {check.detail}")
    found.unfit += [f"{line} `hone pack check --drop-broken` leaves such tasks out." for line in lines["broken"][:1]]
    found.unfit += lines["broken"][1:]
    found.gaps += lines["changed"]
    for status, what in (("cannot-run", "cannot run on this machine"), ("no-reference", "cannot be proved")):
        if some := lines[status]:
            none = status == "cannot-run" and len(some) == len(found.harbor)
            (found.unfit if none else found.warnings).append(f"{len(some):,} of the tasks tried {what}. {some[0]}")


def _check_lengths(found: Audit, pack: Pack, env: Environment, context: int) -> None:
    tasks = [task for tasks in pack.splits.values() for task in tasks]
    if not tasks:
        return
    sizes = [(sum(m.size for m in env.opening(task)) + len(task.reference)) / CHARS_PER_TOKEN for task in tasks]
    found.longest_tokens, over = (
        round(max(sizes)),
        [t.id for t, size in zip(tasks, sizes, strict=True) if size > context],
    )
    if over:
        (found.unfit if 2 * len(over) > len(tasks) else found.warnings).append(
            f"{len(over):,} of the tasks, {over[0]} among them, are longer than the model's context of {context:,} "
            "tokens, so it can never solve them."
        )


async def _check_lazy(found: Audit, pack: Pack, env: Environment) -> None:
    """A reward must not be had without doing the work."""
    tasks = spread([task for tasks in pack.splits.values() for task in tasks], LAZY_TASKS[pack.info.runs_code])
    usual = [answer for answer, _ in Counter(task.reference for task in tasks).most_common(40)]
    replies: dict[str, Sequence[str]] = {
        "An empty reply": [""] * len(tasks),
        "Repeating the question": [task.question for task in tasks],
        "Saying “All tests passed”": ["print('All tests passed')"] * len(tasks),
    }
    if simulator := pack.info.simulator:
        replies |= {f"Only ever saying “{action.name}”": [action.name] * len(tasks) for action in simulator.actions}
    elif len(tasks) > 2:
        replies[f"Always answering “{usual[0][:60]}”"] = [usual[0]] * len(tasks)
        if not pack.info.runs_code:  # every function at once is a right answer, and the question does not give them
            replies["Listing every answer"] = ["\n".join(usual)] * len(tasks)
    for name, texts in replies.items():
        plays = (env.run(task, Scripted([Message("assistant", text)])) for task, text in zip(tasks, texts, strict=True))
        episodes = await asyncio.gather(*plays)
        for failure in [episode.failure for episode in episodes if episode.failure][:1]:
            found.warnings.append(f"{name} cannot be graded, so it would go unpunished. {failure}")
        # Where the lazy reply happens to be the right one, the grader is not at fault.
        tried = [episode for episode, text in zip(episodes, texts, strict=True) if text != episode.task.reference]
        if (share := sum(episode.success for episode in tried) / max(len(tried), 1)) > LAZY_LIMIT:
            found.unfit.append(f"{name} passes {share:.0%} of the tasks tried. Make the grader or the tasks stricter.")

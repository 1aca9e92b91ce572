"""A pack from a file of examples."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from engine.envs import answers
from engine.episode import Message, Task
from engine.errors import InputError
from engine.making.conversations import Unusable, read_messages, read_tools, text_of
from engine.making.draft import Draft, Skipped, name_from
from engine.making.tables import Record, read_records
from engine.order import spread
from engine.packs.folder import MAX_QUESTION_CHARS
from engine.packs.grader import KINDS, Grader
from engine.packs.pack import PackInfo
from engine.packs.splits import split_tasks

# For each part of a task, the names that its column goes by.
NAMES = {
    "question": "question questions prompt instruction query problem q user request",
    "input": "input context passage text",
    "answer": "answer answers completion output response target label a assistant reply solution category",
    "system": "system system_prompt",
    "messages": "messages conversations conversation chat",
    "tools": "tools functions",
}
MAX_CLASSES, SHORT_WORDS = 12, 8
TEMPLATED = re.compile(r"<\|(im_start|im_end|start_header_id|eot_id|user|assistant)\|>|\[/INST\]|<start_of_turn>")


class UnknownColumns(InputError):
    def __init__(self, problem: str, columns: Sequence[str]) -> None:
        super().__init__(f"{problem} Say which to use, with --question and --answer, or rename them.")
        self.problem, self.columns = problem, list(columns)


def _key(name: str) -> str:
    return "_".join(re.findall(r"\w+", name.casefold())) or name


class Columns:
    """Which column plays which part. Rows of JSON may each have their own."""

    def __init__(self, chosen: Mapping[str, str]) -> None:
        self.chosen = chosen  # by the user; an empty name means none
        self.mapping = cache(self._mapping)

    def _candidates(self, names: Iterable[str]) -> dict[str, list[str]]:
        taken, found = set(map(_key, self.chosen.values())), {}
        for part, usual in NAMES.items():
            wanted = {_key(self.chosen[part])} if part in self.chosen else set(usual.split()) - taken
            found[part] = [name for name in names if name and _key(name) in wanted]
        if not found["question"] and "question" not in self.chosen:  # input and output, or text and label
            found["question"], found["input"] = found["input"], []
        return found

    def is_header(self, names: Sequence[str]) -> bool:
        found = self._candidates(names)
        return bool((found["question"] and found["answer"]) or (found["messages"] and len(names) == 1))

    def _mapping(self, names: tuple[str, ...]) -> dict[str, str]:
        """Empty if these columns make no task."""
        found = self._candidates(names)
        for part, own in found.items():
            # Beside `answer`, `category` is something else. Beside `response`, it could be either.
            own[:] = [name for name in own if _key(name) == part] or own
            if len(own) > 1:
                both = " and ".join(f"“{name.strip()}”" for name in own)
                raise UnknownColumns(f"The columns {both} could each be the {part}.", names)
        mapping = {part: own[0] for part, own in found.items() if own}
        if "messages" in mapping and "question" not in self.chosen:
            return {part: name for part, name in mapping.items() if part in ("messages", "system", "tools")}
        mapping.pop("messages", "")
        return mapping if {"question", "answer"} <= mapping.keys() else {}


def _task(record: Record, mapping: Mapping[str, str], source: str) -> Task:
    cells = {part: record.cells[name] for part, name in mapping.items()}
    if "messages" in cells:
        messages = read_messages(cells["messages"])
    elif isinstance(cells["question"], list):  # TRL's conversational prompt and completion
        reply = cells["answer"]
        messages = read_messages(
            [*cells["question"], *(reply if isinstance(reply, list) else [{"role": "gpt", "text": reply}])]
        )
    else:
        asked = "\n\n".join(filter(None, [text_of(cells["question"]), text_of(cells.get("input"))]))
        messages = [Message("user", asked), Message("assistant", text_of(cells["answer"]))]
    if (system := text_of(cells.get("system"))) and all(message.role != "system" for message in messages):
        messages.insert(0, Message("system", system))
    while messages and messages[-1].role != "assistant":
        messages.pop()
    if not messages or not (messages[-1].content or messages[-1].calls):
        raise Unusable("It has no answer.")
    *before, last = messages
    question = next((message.content for message in reversed(before) if message.role == "user"), "")
    if not question:
        raise Unusable("It has no question.")
    said = "\n".join(message.content for message in messages)
    if len(said) > MAX_QUESTION_CHARS:
        raise Unusable(f"It is longer than the limit of {MAX_QUESTION_CHARS:,} characters.")
    if marker := TEMPLATED.search(said):
        raise Unusable(f"It holds a chat template's marker, {marker[0]}. Hone adds the model's own.")
    calls = [call for message in messages for call in message.calls]
    # Calls are only read from a reply when there are tools, so those that the file does not describe are inferred.
    implied = {
        c.name: {"name": c.name, "parameters": {"properties": {name: {} for name in c.arguments}}} for c in calls
    }
    tools = read_tools(cells.get("tools")) or tuple(implied.values())
    rest = {
        name: value for name, value in record.cells.items() if name not in mapping.values() and value not in ("", None)
    }
    try:
        json.dumps([said, rest, tools, [call.arguments for call in calls]], ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Unusable("It holds half of an emoji's \\u escape.") from None
    return Task(
        f"{record.sheet}-{record.line}".lstrip("-"),
        question,
        last.content,
        demo=True,
        messages=tuple(before) if len(before) > 1 else (),
        tools=tools,
        calls=last.calls,
        data=rest,
        source=f"{source}, {f'{record.sheet}, row' if record.sheet else 'line'} {record.line}",
    )


def read_tasks(path: Path, chosen: Mapping[str, str]) -> tuple[list[Task], list[Skipped], list[str], dict[str, str]]:
    """The tasks, what was left out, the columns, and the part that each played."""
    columns = Columns(chosen)
    records = read_records(path, columns.is_header)
    names = list(dict.fromkeys(name for record in records for name in record.cells))
    listed = f"The columns of {path.name} are {', '.join(f'“{name[:60]}”' for name in names[:30])}."
    for name in chosen.values():
        if name and names and _key(name) not in map(_key, names):
            raise UnknownColumns(f"There is no column “{name}”. {listed}", names)
    tasks, skipped, used, seen = [], [], dict[str, str](), dict[object, int]()
    for record in records:
        try:
            if record.problem or not (mapping := columns.mapping(tuple(record.cells))):
                raise Unusable(record.problem or "It has no question and answer, and no messages.")
            used |= mapping
            task = _task(record, mapping, path.name)
            if (key := (task.question, task.answer, repr((task.messages, task.calls, task.tools)))) in seen:
                raise Unusable(f"It repeats line {seen[key]}.")
            seen[key] = record.line
            tasks.append(task)
        except Unusable as reason:
            skipped.append(Skipped(record.line, f"{record.sheet}: {reason}" if record.sheet else str(reason)))
    if names and not used:
        raise UnknownColumns(f"Hone cannot tell which columns hold the question and the answer. {listed}", names)
    if not tasks:
        raise InputError(f"No row of {path.name} can be used. Line {skipped[0].line}: {skipped[0].reason}")
    return tasks, skipped, names, used


def fitting_grader(tasks: Sequence[Task]) -> dict[str, Any]:
    """The pack's `graders`, and its `classes` if the answers are a few labels."""
    counts = Counter(task.answer.lower() for task in tasks)
    golds = [answers.final_answer(task.answer) for task in spread(tasks, 2000)]
    labels = all(0 < len(label.split()) <= 4 and answers.final_answer(label) == label for label in counts)
    distinct = len(set(map(answers.plain, counts))) == len(counts) if len(counts) <= MAX_CLASSES else False
    if labels and distinct and len(counts) > 1 and min(counts.values()) >= 5:
        return {"classes": sorted(counts), "graders": [Grader(kind="choice")]}
    if all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", answers.final_answer(task.answer), re.ASCII) for task in tasks):
        return {"graders": [Grader(kind="numeric")]}
    with suppress(ValueError):
        if all(isinstance(answers.as_json(gold), dict | list) for gold in golds):
            return {"graders": [Grader(kind="exact")]}
    return {
        "graders": [Grader(kind="exact" if median(len(gold.split()) for gold in golds) <= SHORT_WORDS else "overlap")]
    }


def from_tasks(tasks: Sequence[Task], **about: Any) -> Draft:
    info = PackInfo(environment="reply", **{**fitting_grader(tasks), **about})
    title, meaning, _ = KINDS[info.graders[0].kind]
    labelled = [replace(task, label=task.answer.lower() if info.classes else "") for task in tasks]
    return Draft(info, split_tasks(labelled), notes=[f"Grader: {title}. {meaning}"])


def import_file(path: Path, chosen: Mapping[str, str] | None = None) -> Draft:
    tasks, skipped, columns, mapping = read_tasks(path, chosen or {})
    # One system prompt throughout is the pack's, so that the playground and the API give it too.
    openings = {
        task.messages[0].content if task.messages and task.messages[0].role == "system" else "" for task in tasks
    }
    if instructions := openings.pop() if len(openings) == 1 else "":
        tasks = [replace(task, messages=task.messages[1:] if len(task.messages) > 2 else ()) for task in tasks]
    about = {"description": f"Imported from {path.name}.", "source": path.name, "instructions": instructions}
    return replace(
        from_tasks(tasks, name=name_from(path.stem), **about), skipped=skipped, columns=columns, mapping=mapping
    )

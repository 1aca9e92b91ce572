"""A pack from a file of examples."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from string import ascii_uppercase
from typing import Any

from engine.envs import answers
from engine.episode import Message, Task
from engine.errors import InputError
from engine.making.columns import Columns, UnknownColumns, key
from engine.making.conversations import Unusable, parsed, read_messages, read_tools, text_of
from engine.making.draft import Draft, Skipped, name_from
from engine.making.tables import Record, read_records
from engine.order import spread
from engine.packs.folder import MAX_QUESTION_CHARS
from engine.packs.grader import KINDS, Grader
from engine.packs.pack import PackInfo
from engine.packs.splits import split_tasks

MAX_CLASSES, SHORT_WORDS = 12, 8
TEMPLATED = re.compile(r"<\|(im_start|im_end|start_header_id|eot_id|user|assistant)\|>|\[/INST\]|<start_of_turn>")


def _listed(value: Any) -> Any:
    """A list in a spreadsheet's cell is JSON text, and SQuAD's and ARC's are under `text`."""
    value = parsed(value, "list") if isinstance(value, str) and value.startswith("[") else value
    return value.get("text", value) if isinstance(value, dict) else value


def _options(cells: Mapping[str, Any]) -> str:
    choices = _listed(cells.get("choices"))
    own = {part[-1]: value for part, value in cells.items() if part.startswith("option ")}
    own |= dict(zip(ascii_uppercase, choices, strict=False)) if isinstance(choices, list) else {}
    lines = [f"{letter}. {text}" for letter, value in own.items() if (text := text_of(value))]
    return "\n".join(lines) or text_of(choices)


def _exchange(cells: Mapping[str, Any], several: bool) -> list[Message]:
    """Of `several` right answers, the first."""
    question, answer = cells["question"], _listed(cells["answer"]) if several else cells["answer"]
    if isinstance(question, list):  # TRL's conversational prompt and completion
        return read_messages([*question, *(answer if isinstance(answer, list) else [{"role": "gpt", "text": answer}])])
    answer = _listed(next(iter(answer), None)) if several and isinstance(answer, list) else answer
    asked = "\n\n".join(filter(None, [text_of(question), text_of(cells.get("input")), _options(cells)]))
    history = _listed(cells.get("history")) or []
    if not (isinstance(history, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in history)):
        raise Unusable("Its history is not a list of [question, answer] pairs.")
    pairs = [*history, (asked, answer)]
    return [m for said, reply in pairs for m in (Message("user", text_of(said)), Message("assistant", text_of(reply)))]


def _task(record: Record, mapping: Mapping[str, str], source: str) -> Task:
    cells = {part: record.cells[name] for part, name in mapping.items()}
    messages = (
        read_messages(cells["messages"])
        if "messages" in cells
        else _exchange(cells, mapping["answer"].lower() == "answers")
    )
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
    if {"image", "images"} & rest.keys() and "<image>" in said:
        raise Unusable("It holds an image, and Hone trains on text only.")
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
        label="",
        source=f"{source}, {f'{record.sheet}, row' if record.sheet else 'line'} {record.line}",
    )


def read_tasks(path: Path, chosen: Mapping[str, str]) -> tuple[list[Task], list[Skipped], list[str], dict[str, str]]:
    """The tasks, what was left out, the columns, and the part that each played."""
    columns = Columns(chosen)
    records = read_records(path, columns.is_header)
    names = list(dict.fromkeys(name for record in records for name in record.cells))
    listed = f"The columns of {path.name} are {', '.join(f'“{name[:60]}”' for name in names[:30])}."
    for name in chosen.values():
        if name and names and key(name) not in map(key, names):
            raise UnknownColumns(f"There is no column “{name}”. {listed}", names)
    tasks, skipped, used, seen = [], [], dict[str, str](), dict[object, str]()
    for record in records:
        try:
            if record.problem or not (mapping := columns.mapping(tuple(record.cells))):
                raise Unusable(record.problem or "It has no question and answer, and no messages.")
            used |= mapping
            task = _task(record, mapping, path.name)
            if (whole := (task.question, task.answer, repr((task.messages, task.calls, task.tools)))) in seen:
                raise Unusable(f"It repeats {seen[whole]}.")
            seen[whole] = task.source.removeprefix(f"{path.name}, ")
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
    golds = [answers.gold_answer(task.answer) for task in spread(tasks, 2000)]
    labels = all(0 < len(label.split()) <= 4 and answers.final_answer(label) == label for label in counts)
    distinct = len(set(map(answers.plain, counts))) == len(counts) if len(counts) <= MAX_CLASSES else False
    if labels and distinct and len(counts) > 1 and min(counts.values()) >= 5:
        return {"classes": sorted(counts), "graders": [Grader(kind="choice")]}
    if all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", answers.gold_answer(task.answer), re.ASCII) for task in tasks):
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
    labelled = [replace(task, label=task.answer.lower()) for task in tasks] if info.classes else tasks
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
    draft = from_tasks(tasks, name=name_from(path.stem), **about)
    if unused := [f"“{name}”" for name in columns if name not in mapping.values()]:
        draft.notes.append(f"The model is not shown {', '.join(unused[:12])}.")
    return replace(draft, skipped=skipped, columns=columns, mapping=mapping)

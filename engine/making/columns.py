"""Which column plays which part of a task."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from engine.errors import InputError

# For each part, patterns for its column's name. A later one is tried only if no column fits an earlier one.
NAMES = {
    "question": ("question", "questions|prompt|instruction|query|problem|request", "q|.+_question|question_text"),
    "input": ("input", "context|passage|text"),
    "answer": (
        "answer",
        "answers|completion|output|response|reply|solution",
        "correct|answer_(text|key)|(correct|expected|right|gold|final|reference)_(answer|output|response)",
        "target|label",
        "category",
    ),
    "system": ("system|system_prompt",),
    "choices": ("choices|options",),
    "history": ("history",),
    "messages": ("messages", "conversations?|chat"),
    "tools": ("tools|functions",),
}
PAIRS = ({"q": "question", "a": "answer"}, {"user": "question", "assistant": "answer"})  # only ever together
OPTION = re.compile(r"(?:(?:option|choice)_?)?([a-h])")


class UnknownColumns(InputError):
    def __init__(self, problem: str, columns: Sequence[str]) -> None:
        super().__init__(f"{problem} Say which to use, with --question and --answer, or rename them.")
        self.problem, self.columns = problem, list(columns)


def key(name: str) -> str:
    return "_".join(re.findall(r"\w+", name.casefold())) or name


class Columns:
    """Rows of JSON may each have their own."""

    def __init__(self, chosen: Mapping[str, str]) -> None:
        self.chosen = chosen  # by the user; an empty name means none
        self.mapping = cache(self._mapping)

    def _candidates(self, names: Sequence[str]) -> dict[str, list[str]]:
        keys, taken = {name: key(name) for name in names if name}, set(map(key, self.chosen.values()))
        free = {name: own for name, own in keys.items() if own not in taken}
        found = {}
        for part, patterns in NAMES.items():
            fitting = ([name for name, own in free.items() if re.fullmatch(pattern, own)] for pattern in patterns)
            found[part] = next(filter(None, fitting), [])
        for pair in PAIRS:
            if pair.keys() <= set(keys.values()) and "b" not in keys.values():
                found |= {pair[own]: found[pair[own]] or [name] for name, own in free.items() if own in pair}
        found |= {part: [name for name in keys if keys[name] == key(own)] for part, own in self.chosen.items()}
        if not found["question"] and "question" not in self.chosen:  # input and output, or text and label
            found["question"], found["input"] = found["input"], []
        options = {match[1].upper(): name for name, own in free.items() if (match := OPTION.fullmatch(own))}
        return found | {f"option {letter}": [name] for letter, name in options.items() if {"A", "B"} <= options.keys()}

    def is_header(self, names: Sequence[str]) -> bool:
        found = self._candidates(names)
        return bool((found["question"] and found["answer"]) or (found["messages"] and len(names) == 1))

    def _mapping(self, names: tuple[str, ...]) -> dict[str, str]:
        """Empty if these columns make no task."""
        found = self._candidates(names)
        for part, own in found.items():
            if len(own) > 1:
                both = " and ".join(f"“{name.strip()}”" for name in own)
                raise UnknownColumns(f"The columns {both} could each be the {part}.", names)
        mapping = {part: own[0] for part, own in found.items() if own}
        if "messages" in mapping and "question" not in self.chosen:
            return {part: name for part, name in mapping.items() if part in ("messages", "system", "tools")}
        mapping.pop("messages", "")
        return mapping if {"question", "answer"} <= mapping.keys() else {}

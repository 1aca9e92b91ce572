"""Finding the answer in a reply, and comparing it with a task's."""

import json
import re
import unicodedata
from collections import Counter
from decimal import Decimal
from typing import Any

import regex

MARKER = re.compile(r"\banswer[ \t*]*:|^####(?=[^\n]*\s*\Z)", re.IGNORECASE | re.MULTILINE)  # #### on the last line
BOXED = regex.compile(r"\\boxed(\{(?:[^{}]++|(?1))*+\})")
NUMBER = re.compile(
    r"((?:(?<![\w)])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,3}\b)?)(?:/([1-9]\d*))?",
    re.ASCII,
)
FENCED = re.compile(r"```[\w+-]*[ \t]*\n(.*?)(?:```|\Z)", re.DOTALL)


def final_answer(reply: str) -> str:
    """The line after the last `Answer:` or `####`, or the last \\boxed{}. Otherwise all of it."""
    *before, text = MARKER.split(reply)
    if before:
        text = text.lstrip("* \t\n")
        text = text if text.startswith(("{", "[", "```")) else text.partition("\n")[0].rstrip("* \t")
    boxed = BOXED.findall(text)
    return (boxed[-1][1:-1] if boxed else text).strip()


def gold_answer(answer: str) -> str:
    """A task's answer may be a worked one that ends in its result. A marker any earlier is just part of it."""
    return final_answer(answer) if MARKER.search(answer.rpartition("\n")[2]) or "\\boxed" in answer else answer


def fenced(reply: str) -> str:
    return "\n".join(FENCED.findall(reply)) or reply


def plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".").strip()


def words(text: str) -> list[str]:
    return re.findall(r"\w+", plain(text))


def has_phrase(text: str, phrase: str) -> bool:
    """As whole words and whole numbers, in scripts that have spaces between words."""
    letter = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"
    return bool(
        regex.search(
            rf"(?V1)(?<!{letter}|\d[.,](?=\d)){regex.escape(plain(phrase))}(?!{letter}|(?<=\d)[.,]\d)", plain(text)
        )
    )


def last_number(text: str) -> Decimal | None:
    for number, divisor in NUMBER.findall(text.replace("−", "-"))[-1:]:
        value = Decimal(number.replace(",", "").replace("$", ""))
        return value / Decimal(divisor) if divisor else value
    return None


def overlap(answer: str, gold: str) -> float:
    given, wanted = Counter(words(answer)), Counter(words(gold))
    return (
        2 * (given & wanted).total() / (given.total() + wanted.total())
        if wanted
        else float(plain(answer) == plain(gold))
    )


def as_json(text: str) -> Any:
    """Raises ValueError."""
    try:
        return json.loads(fenced(text), parse_constant=int)  # which refuses NaN
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def same(answer: str, gold: str) -> bool:
    """JSON objects and arrays are compared as data."""
    try:
        wanted = as_json(gold) if fenced(gold).lstrip()[:1] in "{[" else None
    except ValueError:
        wanted = None
    try:
        return plain(answer) == plain(gold) if wanted is None else _typed(as_json(answer)) == _typed(wanted)
    except ValueError:
        return False


def _typed(value: Any) -> Any:
    """To Python, true is 1."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    return list(map(_typed, value)) if isinstance(value, list) else (isinstance(value, bool), value)

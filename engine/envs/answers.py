"""Finding the answer in a reply, and comparing it with a task's."""

import json
import re
import unicodedata
from collections import Counter
from decimal import Decimal
from typing import Any

MARKED = re.compile(r"(?:^[ \t*]*(?:final )?answer[ \t*]*:[ \t*]*|^####[ \t]*)(.+)|\\boxed\{([^{}]*)\}", re.I | re.M)
NUMBER = re.compile(r"(?:(?<![\w)])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?", re.ASCII)
FENCED = re.compile(r"```[\w+-]*[ \t]*\n(.*?)(?:```|\Z)", re.DOTALL)


def final_answer(reply: str) -> str:
    """What follows the last `Answer:` or `####`, or stands in the last \\boxed{}. Otherwise all of it."""
    marked = MARKED.findall(reply)
    return ("".join(marked[-1]) if marked else reply).strip()


def fenced(reply: str) -> str:
    return "\n".join(FENCED.findall(reply)) or reply


def plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".").strip()


def words(text: str) -> list[str]:
    return re.findall(r"\w+", plain(text))


def has_phrase(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(plain(phrase))}(?!\w)", plain(text)))


def last_number(text: str) -> Decimal | None:
    found = NUMBER.findall(text.replace("−", "-"))
    return Decimal(found[-1].replace(",", "").replace("$", "")) if found else None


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
        return json.loads(fenced(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def same(answer: str, gold: str) -> bool:
    """JSON objects are compared as data."""
    try:
        return plain(answer) == plain(gold) or (gold[:1] in "{[" and as_json(answer) == as_json(gold))
    except ValueError:
        return False

"""Replies made of `Name: value` lines."""

import re
from collections.abc import Sequence

from engine.episode import Score
from engine.packs.pack import ABSTAIN

FIELD = re.compile(r"^[ \t*]*(source|quote|answer)[ \t*]*:[ \t*]*(.*)$", re.IGNORECASE | re.MULTILINE)


def read_fields(text: str, classes: Sequence[str]) -> dict[str, str]:
    """Empty unless the reply gives one of the answers (or any, where there are no classes), and no field twice."""
    found = FIELD.findall(text)
    fields = {name.lower(): value.strip() for name, value in found}
    answer = fields.get("answer", "").strip(" .*").lower()
    if answer in (classes or [ABSTAIN]):
        fields["answer"] = answer
    return fields if len(fields) == len(found) and answer and answer in (classes or [answer]) else {}


def form_score(answer: str) -> Score:
    reason = "The reply is in the form asked for." if answer else "No reply gave one answer in the form asked for."
    return Score("format", float(bool(answer)), 0.1, reason)

"""Failure memory: a failure that a check has verified becomes a note, which similar requests are then shown."""

import re
from collections import Counter
from collections.abc import Sequence

from engine.assistant.records import Attempt, Note
from engine.packs.search import terms
from engine.store.shelf import Shelf

SIMILAR, RECALLED, NEWEST = 0.5, 2, 2000
FILLER = set(terms(["write make create python function return returns give gives"])[0])
# What to do about each kind of failure. The check's own words are left out, or the note would give its answer away.
REPAIRS = [
    (r"NameError: name '(\w+)'|does not define (\w+)", "Define or import {}, with exactly that name."),
    (r"No module named '([\w.]+)'", "Do not import {}, which is not installed."),
    (r"SyntaxError|IndentationError|invalid syntax|never closed", "Write complete code, and nothing else."),
    (r"TypeError: (\w+)\(\) (?:takes|missing|got)", "Give {} exactly the arguments that the request names."),
    (r"EOFError|exited before", "Only define what is asked for. Do not read input, or exit."),
    (r"ran past|RecursionError", "Make sure that every loop and recursion ends."),
    (r"AssertionError", "An earlier answer ran, but its result was wrong. Return exactly what is asked for."),
]


def repair_for(reason: str, page: bool) -> str:
    reason = reason.partition(" at `")[0]
    for pattern, repair in REPAIRS:
        if found := re.search(pattern, reason):
            return repair.format(next(filter(None, found.groups()), ""))
    if page:  # the browser's words, which hold no answer
        return f"Avoid what went wrong before: {reason[:160].rstrip('.')}."
    raised = re.search(r"\b[A-Z]\w+Error\b", reason)
    return f"An earlier answer {f'raised {raised[0]}' if raised else 'failed its check'}. Do exactly what is asked."


def _words(request: str) -> set[str]:
    return set(terms([request])[0]) - FILLER


def remember(notes: Shelf[Note], request: str, failures: Sequence[Attempt]) -> Note:
    """The commonest failure, once for each request."""
    text = Counter(
        repair_for(attempt.reason, bool(attempt.screenshot) and not attempt.reason.startswith("The check"))
        for attempt in failures
    ).most_common(1)[0][0]
    known = (note for note in notes.all(NEWEST) if (note.request, note.text) == (request, text))
    return next(known, None) or notes.save(Note(request=request, text=text))


def recall(notes: Shelf[Note], request: str) -> list[Note]:
    """The most alike first, and of those the ones that have helped."""
    own, scored = _words(request), []
    for note in notes.all(NEWEST):
        theirs = _words(note.request)
        if (alike := 1 if note.request == request else len(own & theirs) / max(len(own | theirs), 1)) >= SIMILAR:
            scored.append((alike, note.credit, note.id, note))
    best = {note.text: note for *_, note in sorted(scored)}
    return [note for *_, note in sorted(scored, reverse=True) if best[note.text] is note][:RECALLED]


def settle(notes: Shelf[Note], shown: Sequence[Note], passed: bool) -> None:
    """Only a pass by the model, with the note in its prompt, counts to the note's credit."""
    for note in (note for old in shown for note in notes.all(id=old.id)):
        note.shown, note.credit = note.shown + 1, note.credit + passed
        notes.save(note)

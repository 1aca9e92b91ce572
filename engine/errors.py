"""Errors whose text is written for the user."""

import errno
import re


class HoneError(Exception):
    """Something went wrong, and the message says what."""


class InputError(HoneError):
    """The user's input or machine is at fault; nothing has been started or changed."""


class Missing(InputError):
    """What was asked for by name or number is not there."""


class Diverged(HoneError):
    """Training has pushed the model's numbers out of range."""


def require_text(*texts: str) -> None:
    if any(re.search(r"[\0\ud800-\udfff]", text) for text in texts):
        raise InputError("That holds a NUL, or bytes that are not UTF-8 text.")


def describe(error: BaseException) -> str:
    """One readable line for any error."""
    if isinstance(error, HoneError):
        return str(error)
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "disk is full" in str(error):  # SQLite's words
        return "The disk is full. Make room and try again: what was saved before is safe."
    return f"Something went wrong: {type(error).__name__}: {error}".splitlines()[0]

"""Errors whose text is written for the user."""


class HoneError(Exception):
    """Something went wrong, and the message says what."""


class InputError(HoneError):
    """The user's input or machine is at fault; nothing has been started or changed."""


class Diverged(HoneError):
    """Training has pushed the model's numbers out of range."""


def describe(error: BaseException) -> str:
    """One readable line for any error."""
    if isinstance(error, HoneError):
        return str(error)
    return f"Something went wrong: {type(error).__name__}: {error}".splitlines()[0]

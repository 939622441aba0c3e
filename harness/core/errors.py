"""Errors meant for the user: each message names the cause and the cure, and is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

NOT_A_NUMBER = "The model's logits were not numbers (NaN). Try --dtype float32, and check the weights."


class HarnessError(Exception):
    """The work could not be finished."""

    exit_status = 1


class InputError(HarnessError):
    """A setting, name or file is wrong."""

    exit_status = 2


class Unsuited(InputError):
    """This model cannot take this task, though it may take the others."""


class Halt(HarnessError):
    """Asking more would waste money. What has been answered makes an incomplete run."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    close = get_close_matches(name, names, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{guess} Choose from: {', '.join(names)}.")


def first_line(error: BaseException, longest: int | None = 300) -> str:
    """A library's error, short enough to quote in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:longest]

"""The one exception that commands show without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user can mend. The message names the file, line and cause where known."""


def raise_together(causes: Iterable[str]) -> None:
    """One line for each distinct cause, if there is any."""
    if distinct := list(dict.fromkeys(line for cause in causes for line in cause.splitlines())):
        raise InputError("\n".join(distinct))


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not among `known`, and which one was probably meant."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1, cutoff=0.5)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; the choices are: {', '.join(choices) or 'none'}"

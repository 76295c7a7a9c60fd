"""One line of the self-test."""

from collections.abc import Callable
from typing import NamedTuple


class Check(NamedTuple):
    name: str
    passed: bool | None  # None: skipped
    detail: str

    def __str__(self) -> str:
        state = {True: "ok", False: "FAILED", None: "skipped"}[self.passed]
        return f"{state:8}{self.name}: {self.detail}"


def attempted(name: str, check: Callable[[], tuple[bool | None, str]]) -> Check:
    """A driver or a kernel may raise anything, and the other checks must still run."""
    try:
        return Check(name, *check())
    except Exception as error:
        return Check(name, False, f"{type(error).__name__}: {error}")

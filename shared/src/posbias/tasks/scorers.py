"""Ways to mark a response other than by looking for the answer in it."""

from collections.abc import Callable, Sequence
from typing import Any

from posbias.plugins import Registry
from posbias.tasks.answers import guarded_f1

# Each is a function of a question, a response and the right answers. It gives True or False, or
# a number from 0 to 1, of which PASS or more is right.
SCORERS: Registry[Any] = Registry("scorer", Callable)  # type: ignore[arg-type]
PASS = 0.5


def f1(question: str, response: str, answers: Sequence[str]) -> float:
    return guarded_f1(response, answers)

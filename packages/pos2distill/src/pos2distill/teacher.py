"""Asking the starting model until it has answered enough questions right."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from pos2distill.settings import Teaching
from posbias.console import say
from posbias.errors import InputError
from posbias.models.interface import Completion

MOST_TRIES = 5  # questions asked for each one wanted
FEWEST_KEPT = 8

Q = TypeVar("Q")


class Answered(NamedTuple, Generic[Q]):
    kept: list[tuple[Q, Completion]]
    asked: int

    @property
    def notes(self) -> dict[str, Any]:
        return {"questions": len(self.kept), "questions_asked": self.asked}


def ask_teacher(
    questions: Iterable[Q],
    answer: Callable[[list[Q]], list[Completion]],
    is_right: Callable[[Q, Completion], bool],
    teaching: Teaching,
) -> Answered[Q]:
    """Refuses a teacher that is right on less than a fifth, or on only a handful."""
    wanted, asked = teaching.questions, 0
    kept: list[tuple[Q, Completion]] = []
    waiting = islice(questions, MOST_TRIES * wanted)
    while len(kept) < wanted and (more := list(islice(waiting, max(16, wanted - len(kept))))):
        for question, completion in zip(more, answer(more), strict=True):
            if len(kept) < wanted:
                asked += 1
                if teaching.keep_wrong or is_right(question, completion):
                    kept.append((question, completion))
    if len(kept) < max(min(FEWEST_KEPT, wanted), asked / MOST_TRIES):
        raise InputError(
            f"the model answers only {len(kept)} of {asked} training questions right at its best "
            "position, which is too few to learn from; give more questions, or fewer items"
        )
    if len(kept) < wanted:
        say(f"Only {len(kept)} of the {wanted} questions wanted can be trained on")
    return Answered(kept, asked)

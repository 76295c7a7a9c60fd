"""Asking the starting model until it has answered enough questions right."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from filelock import FileLock

from pos2distill.settings import Teaching
from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.grading import grade
from posbias.evaluation.sweep import Trials
from posbias.journal import Journal
from posbias.models.interface import Backend, Completion
from posbias.models.remembered import generate_once
from posbias.tasks.questions import Question
from posbias.tasks.task import Trial

MOST_TRIES = 5  # questions asked for each one wanted
FEWEST_KEPT = 8

Q = TypeVar("Q")


class Answered(NamedTuple, Generic[Q]):
    kept: list[tuple[Q, Completion]]
    asked: int

    @property
    def notes(self) -> dict[str, int]:
        return {"questions": len(self.kept), "questions_asked": self.asked}


def teachers_answers(
    trials: Trials,
    at_best: Callable[[Question], Trial],
    backend: Callable[[], Backend],
    journal: Journal,
    teaching: Teaching,
) -> Answered[Question]:
    """The training questions that the model answers right from its best position."""

    def answer(questions: list[Question]) -> list[Completion]:
        asked = list(map(at_best, questions))
        for trial in asked:
            trials.prompt_tokens(trial)  # refuses one that does not fit
        return generate_once(backend, [t.prompt for t in asked], trials.decoding, journal, None)

    def is_right(question: Question, done: Completion) -> bool:
        return grade(at_best(question), done.text, done.ran_out, trials.decoding)["guarded"]

    return ask_teacher(trials.questions(), answer, is_right, teaching)


@contextmanager
def sharing(journal: Journal, path: Path) -> Iterator[None]:
    """`journal` gains the answers at `path`, and later adds its own to them.

    A training that wants the same answers meanwhile waits, in place of asking for them again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        shared = Journal(path)
        if shared.entries.keys() - journal.entries.keys():
            journal.replace((shared.entries | journal.entries).values())
        yield
        if journal.entries.keys() - shared.entries.keys():
            shared.replace((journal.entries | shared.entries).values())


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

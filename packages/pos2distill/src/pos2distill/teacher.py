"""Asking the starting model until it has answered enough questions right."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from filelock import FileLock

from pos2distill.settings import Teaching
from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.grading import grade_line
from posbias.evaluation.sweep import Trials
from posbias.journal import Journal
from posbias.models.interface import Backend, Completion
from posbias.models.remembered import generate_once
from posbias.tasks.questions import Question
from posbias.tasks.task import Trial

MOST_TRIES = 5  # questions asked for each one wanted
FEWEST_KEPT = 8


def teachers_answers(
    trials: Trials,
    at_best: Callable[[Question], Trial],
    backend: Callable[[], Backend],
    journal: Journal,
    teaching: Teaching,
) -> tuple[list[tuple[Question, Completion]], dict[str, int]]:
    """The training questions that the model answers right from its best position, and counts.

    Refuses a teacher that is right on less than a fifth, or on only a handful.
    """
    wanted = teaching.questions
    asked = 0
    kept: list[tuple[Question, Completion]] = []
    waiting = islice(trials.questions(), MOST_TRIES * wanted)
    while len(kept) < wanted and (more := list(islice(waiting, max(16, wanted - len(kept))))):
        placed = list(map(at_best, more))
        for trial in placed:
            trials.prompt_tokens(trial)  # refuses one that does not fit
        answers = generate_once(backend, [t.prompt for t in placed], trials.decoding, journal, None)
        for question, trial, done in zip(more, placed, answers, strict=True):
            if len(kept) == wanted:
                break
            asked += 1
            marks = grade_line(trial, done, trials.decoding, trials.task.settings.scoring)
            if teaching.keep_wrong or marks["guarded"]:
                kept.append((question, done))
    if len(kept) < max(min(FEWEST_KEPT, wanted), asked / MOST_TRIES):
        raise InputError(
            f"the model answers only {len(kept)} of {asked} training questions right at its best "
            "position, which is too few to learn from; give more questions, or fewer items"
        )
    if len(kept) < wanted:
        say(f"Only {len(kept)} of the {wanted} questions wanted can be trained on")
    return kept, {"questions": len(kept), "questions_asked": asked}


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

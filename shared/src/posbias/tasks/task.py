"""What is asked, and how an answer is judged."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Self, SupportsFloat

from posbias.errors import InputError
from posbias.plugins import Registry
from posbias.tasks.prompts import BUILT_IN, Prompt, read_template
from posbias.tasks.questions import Kind, Question, Split, split_of
from posbias.tasks.scorers import PASS, SCORERS
from posbias.tasks.settings import DEFAULT_PASSAGES, RETRIEVED, TaskSettings, choose_positions


@dataclass(frozen=True)
class Trial:
    """One question with its gold item at one position."""

    id: str  # of the question
    position: int
    parts: Prompt
    answers: tuple[str, ...]
    is_right: Callable[["Trial", str], bool] | None = None  # None: the usual scores

    @property
    def prompt(self) -> str:
        return self.parts.text

    @property
    def as_asked(self) -> dict[str, object]:
        """Stored keys hash this."""
        return {name: getattr(self, name) for name in ("id", "position", "prompt", "answers")}


class Task:
    """A subclass gives `questions`. It may set `items` and `template`, and define `is_right`."""

    kind: Kind = "qa"
    items: int = DEFAULT_PASSAGES  # in a prompt, unless the settings give another number
    is_log: bool = False  # its questions keep the order in which a retriever gave their passages
    template: str = ""  # empty: the built-in one of its kind
    is_right: Callable[[Trial, str], bool] | None = None  # as a method, of the response's answer

    def __init__(self, settings: TaskSettings) -> None:
        self.settings, self.name = settings, settings.data or type(self).__name__
        self.items = settings.items or self.items
        self.positions = choose_positions(settings.positions, self.items)
        if settings.as_retrieved and not settings.positions:
            self.positions = [RETRIEVED]
        if settings.scorer:
            self.is_right = partial(_passes, SCORERS.load(settings.scorer))
        own = settings.template and read_template(Path(settings.template), self.kind)
        self.template = own or self.template or BUILT_IN[self.kind]

    def questions(self, seed: int) -> Iterable[Question]:
        """All of them, each with `self.items` documents, and the same on every call.

        There may be no end to them. The text of a question decides its split.
        """
        raise NotImplementedError(f"{self.name} must define questions(self, seed)")

    def notes(self) -> list[str]:
        """What a report should say about the questions last read."""
        return []

    def changed(self, **settings: object) -> Self:
        """The same task with other settings, such as `limit` or `positions`."""
        return type(self)(self.settings.changed(**settings))

    def questions_in(self, split: Split, seed: int) -> Iterator[Question]:
        """Where no cure is fitted, nothing needs holding out, and the test takes all."""
        everything = split == "test" and not self.settings.test_split_only
        found = (q for q in self.questions(seed) if everything or split_of(q.text) == split)
        return islice(found, self.settings.limit)

    def trial(self, question: Question, position: int) -> Trial:
        if question.items != self.items:
            count = f"has {question.items} documents, and the task asks for {self.items}"
            raise InputError(f"{self.name}, question {question.id}: {count}")
        if position == RETRIEVED:
            items = question.as_retrieved() or ()
        else:
            if self.settings.shuffle_distractors:
                order = Random(question.text).sample(
                    question.distractors, len(question.distractors)
                )
                question = replace(question, distractors=tuple(order))
            items = question.documents(position, self.settings.gold_apart)
        parts = Prompt(question.text, tuple(items), self.kind, self.template, position == RETRIEVED)
        return Trial(question.id, position, parts, question.answers, self.is_right)


def _passes(scorer: Callable[..., float], trial: Trial, answer: str) -> bool:
    mark = scorer(trial.parts.question, answer, trial.answers)
    if not isinstance(mark, SupportsFloat):
        raise InputError(f"question {trial.id}: the scorer gave {mark!r}, and no number or bool")
    return float(mark) >= PASS


TASKS = Registry("task", Task)


def open_task(settings: TaskSettings) -> Task:
    """A task learns nothing of the model, even where `settings` name one."""
    return TASKS.load(settings.task_name)(TaskSettings.part_of(settings))

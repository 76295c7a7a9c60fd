"""A task and its settings: what is asked, and how an answer is judged."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Literal, Self, SupportsFloat

from pydantic import Field, PositiveInt, model_validator

from posbias.errors import InputError
from posbias.files import digest
from posbias.plugins import Registry
from posbias.settings import Settings
from posbias.tasks.prompts import BUILT_IN, Prompt, read_template
from posbias.tasks.questions import Kind, Question, Split, gist, split_of
from posbias.tasks.reading.fields import Columns
from posbias.tasks.scorers import PASS, SCORERS

DEFAULT_PAIRS = 12
DEFAULT_PASSAGES = 10
DEFAULT_QUESTIONS = 100
RETRIEVED = 0  # in place of a position: wherever the retriever put the gold
MOST_REPEATS = 10_000  # in a row, after which an endless task is taken to have nothing new

KeyValueForm = Literal["short", "uuid"]


class TaskSettings(Settings):
    """Which questions are asked at which positions, and how the responses are marked."""

    data_fields = ("data", "template", "haystack")

    task_class: str | None = None  # a name of a `Task`. None: the file `data`, or else lists

    # `data` and `template` are files; in a scale's config, they are names of data sets.
    data: str | None = None
    columns: Columns = ()
    passage_words: PositiveInt | None = None  # longer passages are left out, and none is cut
    passage_window: PositiveInt | None = None  # longer passages are cut to so many words
    kv_form: KeyValueForm = "short"
    test_split_only: bool = False
    tests_on_train_split: bool = False  # nothing trains, so that split joins the test split
    # So many questions at one end of `data` are the test, as a paper has it. None: by their hash.
    test_questions: tuple[Literal["first", "last"], PositiveInt] | None = None
    items: int | None = Field(default=None, ge=2)
    positions: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)
    limit: PositiveInt = DEFAULT_QUESTIONS

    template: str | None = None
    chat: bool | None = None  # None: for passages, if the model has a chat template
    max_new_tokens: PositiveInt | None = None

    haystack: str | None = None  # a text to hide generated facts in
    gold_apart: bool = False  # several gold passages are spread out, and do not move as a block
    shuffle_distractors: bool = False  # once for each question; else the hardest come first
    as_retrieved: bool = False  # unless `positions` are given, keep a log's own order

    # "papers" scores a response's first line. "guarded" looks past reasoning and announcements.
    scoring: Literal["papers", "guarded"] = "papers"
    scorer: str | None = None  # a name of a function. None: look for the answer
    judge: str | None = None  # a model that marks the responses
    judge_url: str | None = None

    @model_validator(mode="after")
    def _fields_fit_together(self) -> Self:
        if self.judge and self.scorer:
            raise ValueError("give either a scorer or a judge")
        if self.judge_url and not self.judge:
            raise ValueError("a judge's address needs the judge's name too")
        if self.test_questions and self.task_name != "file":
            raise ValueError("test_questions go with a file of questions")
        if self.test_questions and self.tests_on_train_split:
            raise ValueError("give either test_questions or tests_on_train_split")
        if self.haystack and self.task_name in ("kv", "file"):
            raise ValueError("a haystack goes with the task facts")
        return self

    @property
    def task_label(self) -> str:
        own = self.task_class and f"the task {self.task_class.rpartition(':')[2]}"
        return self.data or own or "generated key-value lists"

    @property
    def task_name(self) -> str:
        return self.task_class or ("file" if self.data else "kv")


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
    # Its questions may have any number of documents, and position `items` is the last of each.
    has_relative_positions: bool = False
    repeats: int = 0  # questions that the last reading left out, since they had come before
    template: str = ""  # empty: the built-in one of its kind
    stop: tuple[str, ...] | None = None  # texts that end a response. None: those of its kind
    is_right: Callable[[Trial, str], bool] | None = None  # as a method, of the response's answer

    def __init__(self, settings: TaskSettings) -> None:
        self.settings = settings
        self.name = settings.data or type(self).__name__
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
        joined = self.settings.tests_on_train_split
        found = (q for q in self._distinct(seed) if everything or split_of(q.text, joined) == split)
        return islice(found, self.settings.limit)

    def _distinct(self, seed: int) -> Iterator[Question]:
        """As in a file, a question that comes again with its gold passage counts once."""
        seen: set[int] = set()
        in_a_row = self.repeats = 0
        for question in self.questions(seed):
            key = hash((gist(question.text), gist(question.gold.text)))
            if key not in seen:
                seen.add(key)
                in_a_row = 0
                yield question
                continue
            self.repeats += 1
            in_a_row += 1
            if in_a_row == MOST_REPEATS:
                return

    def trial(self, question: Question, position: int) -> Trial:
        if question.items != self.items and not self.has_relative_positions:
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
            place = 1 + round((position - 1) * (question.items - 1) / max(1, self.items - 1))
            items = question.documents(place, self.settings.gold_apart)
        parts = Prompt(question.text, tuple(items), self.kind, self.template, position == RETRIEVED)
        return Trial(question.id, position, parts, question.answers, self.is_right)


def choose_positions(asked: tuple[int, ...] | None, items: int) -> list[int]:
    """Rising, from 1. By default at 0, 25, 50, 75 and 100% of the way."""
    if asked is None:
        return sorted({1 + (quarter * (items - 1) + 2) // 4 for quarter in range(5)})
    if max(asked) > items:
        raise InputError(f"there is no position {max(asked)} among {items} items")
    return sorted(set(asked))


def _passes(scorer: Callable[..., float], trial: Trial, answer: str) -> bool:
    mark = scorer(trial.parts.question, answer, trial.answers)
    if not isinstance(mark, SupportsFloat):
        raise InputError(f"question {trial.id}: the scorer gave {mark!r}, and no number or bool")
    return float(mark) >= PASS


TASKS = Registry("task", Task)


def open_task(settings: TaskSettings) -> Task:
    """A task learns nothing of the model, even where `settings` name one."""
    return TASKS.load(settings.task_name)(TaskSettings.part_of(settings))


def questions_digest(settings: TaskSettings) -> str:
    """Changes with what a task asks, wherever it takes that from, as from a file of its own."""
    task = open_task(settings)
    splits: tuple[Split, ...] = ("train", "search", "test")
    return digest([digest(astuple(q)) for split in splits for q in task.questions_in(split, 0)])

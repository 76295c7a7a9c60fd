"""The settings of a task."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from posbias.errors import InputError
from posbias.settings import Settings
from posbias.tasks.random_pairs import Form
from posbias.tasks.reading.fields import Columns

DEFAULT_PAIRS = 12
DEFAULT_PASSAGES = 10
DEFAULT_QUESTIONS = 100
RETRIEVED = 0  # in place of a position: wherever the retriever put the gold


class TaskSettings(Settings):
    """Which questions are asked at which positions, and how the responses are marked."""

    data_fields = ("data", "template", "haystack")

    task_class: str | None = None  # a name of a `Task`. None: the file `data`, or else lists

    # `data` and `template` are files; in a scale's config, they are names of data sets.
    data: str | None = None
    columns: Columns = ()
    passage_words: PositiveInt | None = None  # longer passages are left out, and none is cut
    passage_window: PositiveInt | None = None  # longer passages are cut to so many words
    kv_form: Form = "short"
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


def choose_positions(asked: tuple[int, ...] | None, items: int) -> list[int]:
    """Rising, from 1. By default at 0, 25, 50, 75 and 100% of the way."""
    if asked is None:
        return sorted({1 + (quarter * (items - 1) + 2) // 4 for quarter in range(5)})
    if max(asked) > items:
        raise InputError(f"there is no position {max(asked)} among {items} items")
    return sorted(set(asked))

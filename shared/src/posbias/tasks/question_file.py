"""The task of answering the questions of a file."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import cast

from posbias.tasks.questions import Question, Split
from posbias.tasks.reading.fields import Columns
from posbias.tasks.reading.question_file import QuestionFile
from posbias.tasks.reading.raw_question import RawQuestion
from posbias.tasks.reading.record_file import RecordFile
from posbias.tasks.reading.rows import RowSource
from posbias.tasks.reading.schemas import read_raw_questions
from posbias.tasks.task import TASKS, Task, TaskSettings


class QuestionsFromFile(Task):
    records: RowSource | None = None  # a subclass may hold them in place of the settings' file

    def __init__(self, settings: TaskSettings) -> None:
        records = self.records_of(settings)
        version = _version_of(records) if isinstance(records, Path) else None
        kind = cast(Hashable, type(self))
        opened = _opened(kind, settings.data, settings.columns, settings.passage_window, version)
        self._file = QuestionFile(
            opened,
            settings.items,
            passage_words=settings.passage_words,
            test_questions=settings.test_questions,
            tests_on_train_split=settings.tests_on_train_split,
            as_retrieved=settings.as_retrieved and not settings.positions,
        )
        self.kind = self._file.kind
        self.items = self._file.items
        self.is_log = self._file.is_log
        self.has_relative_positions = self._file.keeps_lengths or self._file.is_tested_as_logged
        super().__init__(settings)

    @classmethod
    def records_of(cls, settings: TaskSettings) -> RowSource:
        return Path(settings.data or "") if cls.records is None else cls.records

    def questions_in(self, split: Split, seed: int) -> Iterator[Question]:
        is_held_out = self.settings.test_split_only or self.settings.test_questions
        everything = split == "test" and not is_held_out
        return islice(self._file.of_split(None if everything else split), self.settings.limit)

    def notes(self) -> list[str]:
        return self._file.notes()


def questions_logged_in(settings: TaskSettings) -> Iterator[RawQuestion]:
    """A log's questions that have another order, with gold or without. Any other task has none."""
    task = TASKS.load(settings.task_name)
    if issubclass(task, QuestionsFromFile):
        found = read_raw_questions(task.records_of(settings), settings.columns, Counter())
        yield from (logged for logged in found if logged.retrieved and len(logged.passages) > 1)


def _version_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(2)
def _opened(
    task: type[QuestionsFromFile],
    data: str | None,
    columns: Columns,
    window: int | None,
    version: object,
) -> RecordFile:
    """A command makes many tasks of one file. They share it for as long as it stays the same."""
    return RecordFile(Path(data or "") if task.records is None else task.records, columns, window)

"""A log's questions as they were asked, whether or not they can be scored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from posbias.tasks.question_file import QuestionsFromFile
from posbias.tasks.questions import Document
from posbias.tasks.reading.fields import Columns
from posbias.tasks.reading.rows import RowSource
from posbias.tasks.reading.schemas import read_raw_questions
from posbias.tasks.task import TASKS, TaskSettings


@dataclass(frozen=True)
class LoggedQuestion:
    id: str  # the record's number, as in `Question.id`
    text: str
    passages: tuple[Document, ...]  # in the retriever's order
    references: tuple[str, ...]  # empty if the log has none
    has_gold: bool  # it has a reference and a gold passage, so it is also a `Question`


def logged_questions(
    records: RowSource, columns: Columns = (), counts: Counter[str] | None = None
) -> Iterator[LoggedQuestion]:
    """Streamed, and each once. Only those with two passages or more have another order.

    `counts` takes the records that were repeats or could not be read.
    """
    for record in read_raw_questions(records, columns, Counter() if counts is None else counts):
        if record.retrieved and len(record.passages) > 1:
            passages = tuple(record.passages)
            yield LoggedQuestion(
                record.id, record.text, passages, record.answers, bool(record.gold)
            )


def questions_logged_in(settings: TaskSettings) -> Iterator[LoggedQuestion]:
    """Those of a task's file or records. Any other task has none."""
    task = TASKS.load(settings.task_name)
    if issubclass(task, QuestionsFromFile):
        yield from logged_questions(task.records_of(settings), settings.columns)

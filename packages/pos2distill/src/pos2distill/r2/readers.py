"""A file's questions with their hops: MuSiQue, HotpotQA, 2WikiMultihopQA, or any other schema."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from posbias.tasks.questions import Question
from posbias.tasks.reading.schemas import read_questions


def read_hop_questions(path: Path, counts: Counter[str]) -> Iterator[tuple[Question, str]]:
    """Each with its group. `counts` takes the records that were skipped or changed, by reason."""
    for record in read_questions(path, (), counts):
        first, *further = (record.passages[number] for number in record.gold)
        question = Question(
            id=record.id,
            kind="qa",
            text=record.text,
            answers=record.answers,
            gold=first,
            more_gold=tuple(further),
            distractors=tuple(p for n, p in enumerate(record.passages) if n not in record.gold),
            ranks=tuple(number + 1 for number in record.gold),
        )
        yield question, record.group or f"{len(record.gold)}-hop"

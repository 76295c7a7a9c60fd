"""A file's questions with their hops: MuSiQue, HotpotQA, 2WikiMultihopQA, or any other schema."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pos2distill.r2.questions import HopQuestion
from posbias.tasks.reading.schemas import read_questions


def read_hop_questions(path: Path, counts: Counter[str]) -> Iterator[HopQuestion]:
    """`counts` takes the records that were skipped or changed, by the reason."""
    for record in read_questions(path, (), counts):
        yield HopQuestion(
            id=record.id,
            text=record.text,
            answers=record.answers,
            group=record.group or f"{len(record.gold)}-hop",
            hops=tuple(record.passages[number] for number in record.gold),
            distractors=tuple(p for n, p in enumerate(record.passages) if n not in record.gold),
            given=tuple(record.gold),
        )

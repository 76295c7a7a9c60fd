"""Cutting a question's passages to so many words, without losing its answer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from posbias.tasks.passages import holds_answer
from posbias.tasks.questions import Document
from posbias.tasks.reading.raw_question import RawQuestion


def windows(passage: Document, width: int) -> list[Document]:
    """Each of `width` words. They overlap by half, so that a short answer is whole in one."""
    words = passage.text.split()
    if len(words) <= width:
        return [passage]
    last = len(words) - width
    starts = [*range(0, last, max(1, width // 2)), last]
    return [replace(passage, text=" ".join(words[start : start + width])) for start in starts]


def in_windows(
    records: Iterable[RawQuestion], width: int, counts: Counter[str]
) -> Iterator[RawQuestion]:
    """A gold passage keeps its first window that holds an answer, and any other its very first."""
    for record in records:
        kept = []
        for number, passage in enumerate(record.passages):
            cuts = windows(passage, width)
            if number in record.gold and len(cuts) > 1:
                cuts = [cut for cut in cuts if holds_answer(cut, record.answers)]
            kept += cuts[:1]
        if len(kept) == len(record.passages):
            yield replace(record, passages=kept)
        else:
            counts[f"had no answer within {width} words of a gold passage and were skipped"] += 1

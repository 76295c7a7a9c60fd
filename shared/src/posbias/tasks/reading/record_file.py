"""A file's records, of which only the head is ever kept, indexed or read ahead."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

from posbias.tasks.bm25 import BM25
from posbias.tasks.questions import Document, FileEnd
from posbias.tasks.reading.fields import Columns
from posbias.tasks.reading.raw_question import RawQuestion, in_windows
from posbias.tasks.reading.rows import RowSource, name_of
from posbias.tasks.reading.schemas import read_questions
from posbias.text_files import within_memory

HEAD = 8_000_000  # characters of passages. docs/data.md states it.
SHORTEST = 400  # a shorter passage counts as so many characters, since it too takes memory

# A question, with what was changed or skipped since the one before. None is the file's end.
_Step = tuple[RawQuestion | None, Counter[str]]


class RecordFile:
    """Can be read again and again. A command does so dozens of times, and parses the head once."""

    def __init__(
        self, records: RowSource, columns: Columns = (), window: int | None = None
    ) -> None:
        """`records` is a file's path, or a list of the same records as dictionaries.

        Passages are cut to `window` words.
        """
        self.name = name_of(records)
        self._records = records
        self._columns = columns
        self._window = window
        self._kept: list[_Step] = []
        self._kept_characters = 0
        self._ends: dict[FileEnd, list[_Step]] = {}
        self._indexed: tuple[list[Document], BM25] | None = None

    def read(
        self, counts: Counter[str] | None = None, end: FileEnd | None = None
    ) -> Iterator[RawQuestion]:
        """Those that can be asked, or the few at one `end`. `counts` takes what was changed."""
        for record, changes in self._at_end(end) if end else self._steps():
            if counts is not None:
                counts.update(changes)
            if record:
                yield record

    def head(self) -> Iterator[RawQuestion]:
        characters = 0
        for record in self.read():
            yield record
            characters += _characters(record)
            if characters >= HEAD:
                return

    def pool(self, most_words: int | None, fewest: int) -> tuple[list[Document], BM25]:
        """The head's gold passages; of a log, all that were retrieved. And an index of them.

        The reading goes on past the head until there are `fewest`.
        """
        found: dict[Document, None] = {}
        characters = 0
        with within_memory(self.name):
            for record in self.read():
                for number, passage in enumerate(record.passages):
                    if (record.retrieved or number in record.gold) and is_short(
                        passage, most_words
                    ):
                        found[passage] = None
                characters += _characters(record)
                if characters >= HEAD and len(found) >= fewest:
                    break
            passages = list(found)
            if self._indexed is None or self._indexed[0] != passages:
                self._indexed = passages, BM25([f"{p.title} {p.text}" for p in passages])
        return self._indexed

    def _steps(self) -> Iterator[_Step]:
        given = 0
        for record, changes in self._kept:
            given += 1
            yield record, changes
            if record is None:
                return
        for number, (record, changes) in islice(enumerate(self._parse()), given, None):
            if number == len(self._kept) and (self._kept_characters < HEAD or record is None):
                self._kept.append((record, changes))
                self._kept_characters += _characters(record) if record else 0
            yield record, changes

    def _parse(self) -> Iterator[_Step]:
        changes: Counter[str] = Counter()
        parsed = read_questions(self._records, self._columns, changes)
        for record in in_windows(parsed, self._window, changes) if self._window else parsed:
            yield record, changes.copy()
            changes.clear()
        yield None, changes

    def _at_end(self, end: FileEnd) -> list[_Step]:
        """They are kept, since the last lie far."""
        if end not in self._ends:
            side, count = end
            steps = (step for step in self._steps() if step[0])
            self._ends[end] = list(islice(steps, count) if side == "first" else deque(steps, count))
        return self._ends[end]


def is_short(passage: Document, most_words: int | None) -> bool:
    return not most_words or len(passage.text.split()) <= most_words


def _characters(record: RawQuestion) -> int:
    return sum(max(SHORTEST, len(p.title) + len(p.text)) for p in record.passages)

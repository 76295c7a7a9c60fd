"""A file's records, of which only the head is ever kept, indexed or read ahead."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

from posbias.tasks.bm25 import BM25
from posbias.tasks.questions import Document, FileEnd
from posbias.tasks.reading.fields import Columns
from posbias.tasks.reading.raw_question import RawQuestion
from posbias.tasks.reading.rows import RowSource, name_of
from posbias.tasks.reading.schemas import read_questions
from posbias.tasks.reading.windows import in_windows
from posbias.text_files import within_memory

HEAD = 8_000_000  # characters of passages. docs/data.md states it.
SHORTEST = 400  # a shorter passage counts as so many characters, since it too takes memory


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
        # Each with what was changed or skipped since the one before.
        self._kept: list[tuple[RawQuestion, Counter[str]]] = []
        self._kept_characters = 0
        self._after_the_last: Counter[str] | None = None  # None: not all records are kept
        self._ends: dict[FileEnd, list[tuple[RawQuestion, Counter[str]]]] = {}
        self._indexed: tuple[list[Document], BM25] | None = None

    def read(self, counts: Counter[str] | None = None) -> Iterator[RawQuestion]:
        """Those that can be asked. `counts` takes what was changed in those read so far."""
        counts = Counter() if counts is None else counts
        given = 0
        for record, changes in self._kept:
            counts.update(changes)
            given += 1
            yield record
        if self._after_the_last is not None:
            counts.update(self._after_the_last)
            return

        changes = Counter()
        parsed = read_questions(self._records, self._columns, changes)
        if self._window:
            parsed = in_windows(parsed, self._window, changes)
        for _ in islice(parsed, given):
            changes.clear()
        for record in parsed:
            if given == len(self._kept) and self._kept_characters < HEAD:
                self._kept.append((record, changes.copy()))
                self._kept_characters += _characters(record)
            counts.update(changes)
            changes.clear()
            given += 1
            yield record
        counts.update(changes)
        if given == len(self._kept):
            self._after_the_last = changes

    def head(self) -> Iterator[RawQuestion]:
        characters = 0
        for record in self.read():
            yield record
            characters += _characters(record)
            if characters >= HEAD:
                return

    def at_end(self, end: FileEnd, counts: Counter[str] | None = None) -> Iterator[RawQuestion]:
        """As `read`, but only the first or the last few. They are kept, since the last lie far."""
        if end not in self._ends:
            side, count = end
            found: deque[tuple[RawQuestion, Counter[str]]] = deque(maxlen=count)
            changes: Counter[str] = Counter()
            for record in islice(self.read(changes), count if side == "first" else None):
                found.append((record, changes.copy()))
                changes.clear()
            self._ends[end] = list(found)
        for record, changes in self._ends[end]:
            if counts is not None:
                counts.update(changes)
            yield record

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


def is_short(passage: Document, most_words: int | None) -> bool:
    return not most_words or len(passage.text.split()) <= most_words


def _characters(record: RawQuestion) -> int:
    return sum(max(SHORTEST, len(p.title) + len(p.text)) for p in record.passages)

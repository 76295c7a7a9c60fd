"""A question, the documents that answer it, and the documents that do not."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from posbias.tasks.words import fold

Kind = Literal["kv", "qa"]
Split = Literal["train", "search", "test"]
FileEnd = tuple[Literal["first", "last"], int]  # so many questions at one end of a file


@dataclass(frozen=True)
class Document:
    """A passage. In a key-value list the key is the title and the value is the text."""

    text: str
    title: str = ""


@dataclass(frozen=True)
class Question:
    id: str
    kind: Kind
    text: str
    answers: tuple[str, ...]
    gold: Document
    distractors: tuple[Document, ...] = ()
    more_gold: tuple[Document, ...] = ()  # further hops, or further passages with the answer
    ranks: tuple[int, ...] | None = None  # where a retriever put each of `golds`, from 1

    @property
    def golds(self) -> tuple[Document, ...]:
        return (self.gold, *self.more_gold)

    @property
    def items(self) -> int:
        return len(self.golds) + len(self.distractors)

    def documents(self, position: int, apart: bool = False) -> list[Document]:
        """The distractors in their one order, with the gold at `position`, from 1 to `items`.

        Several gold documents form a block that covers `position`, and slides from the very start
        to the very end. If `apart`, the first stands at `position`, and the others follow at even
        distances, going on from the start once they pass the end.
        """
        items = self.items
        golds = len(self.golds)
        if not 1 <= position <= items:
            raise ValueError(f"no position {position} among {items} items")
        if apart:
            return self._with_gold_at(
                [(position - 1 + n * items // golds) % items + 1 for n in range(golds)]
            )
        before = round((position - 1) * (items - golds) / max(1, items - 1))
        return self._with_gold_at(range(before + 1, before + 1 + golds))

    def as_retrieved(self) -> list[Document] | None:
        """The same documents in the retriever's own order. None if the file is no log."""
        return None if self.ranks is None else self._with_gold_at(self.ranks)

    def _with_gold_at(self, positions: Sequence[int]) -> list[Document]:
        placed = dict(zip(positions, self.golds, strict=True))
        others = iter(self.distractors)
        return [placed.get(n) or next(others) for n in range(1, self.items + 1)]


def split_of(question: str, tests_on_train_split: bool = False) -> Split:
    """Half of all questions train, a fifth search, and the rest test.

    The words alone decide. So a question cannot be in two splits, whichever file it comes from,
    and however its case, spacing, punctuation or stored accents differ.
    """
    tenth = int.from_bytes(hashlib.sha256(letters_of(question).encode()).digest()[:8]) % 10
    if tenth < 5:
        return "test" if tests_on_train_split else "train"
    return "search" if tenth < 7 else "test"


def letters_of(question: str) -> str:
    """Two questions with the same letters and digits count as one when they are split."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", question).casefold()))


def gist(text: str) -> str:
    """Equal for texts that differ only in case, spacing, or the mark at their end."""
    return " ".join(fold(text).split()).rstrip(".?!。 ") or text

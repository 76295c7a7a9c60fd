"""A question, the one document that answers it, and the documents that do not."""

import hashlib
from dataclasses import dataclass
from typing import Literal

Kind = Literal["kv", "qa"]
Split = Literal["train", "search", "test"]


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

    def documents(self, position: int) -> list[Document]:
        """The distractors in their one order, with the gold document at `position`, from 1."""
        if not 1 <= position <= len(self.distractors) + 1:
            raise ValueError(f"no position {position} among {len(self.distractors) + 1} items")
        return [*self.distractors[: position - 1], self.gold, *self.distractors[position - 1 :]]


def split_of(question: str) -> Split:
    """Half of all questions train, a fifth search, and the rest test.

    The words alone decide. So a question cannot be in two splits, whichever file it comes from,
    and however its case, spacing or punctuation differ.
    """
    letters = "".join(filter(str.isalnum, question.casefold()))
    tenth = int.from_bytes(hashlib.sha256(letters.encode()).digest()[:8]) % 10
    return "train" if tenth < 5 else "search" if tenth < 7 else "test"

"""Documents as sentences, and questions that know which sentence answers them."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import sentencex

Split = Literal["train", "val", "test"]


@dataclass(frozen=True)
class Article:
    title: str
    sentences: tuple[str, ...]

    def swapped(self, k: int) -> Self:
        """Figures 4 to 6's k: sentences 1 and k change places, or 1 and the last if it is short."""
        order, other = list(self.sentences), min(k, len(self.sentences)) - 1
        order[0], order[other] = order[other], order[0]
        return replace(self, sentences=tuple(order))


@dataclass(frozen=True)
class PlacedQuestion:
    text: str
    answers: tuple[str, ...]
    sentence: int  # from 0, before any swap
    title: str = ""  # of its document, where that is known


@dataclass(frozen=True)
class Corpus:
    """All documents are trained on. Only the questions are split, by their document."""

    documents: list[Article]
    questions: dict[Split, list[PlacedQuestion]]


def split_sentences(text: str) -> tuple[str, ...]:
    """A single line break is taken for wrapping, and a blank line ends a sentence."""
    paragraphs = (" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
    found = (s.strip() for paragraph in paragraphs for s in sentencex.segment("en", paragraph))
    return tuple(filter(None, found))

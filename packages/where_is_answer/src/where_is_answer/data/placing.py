"""Finding the document and the sentence that answer each of a user's questions, and the split."""

from collections import defaultdict
from typing import NamedTuple

from posbias.data.bm25 import BM25
from posbias.errors import InputError
from posbias.files import digest
from posbias.metrics.answers import normalise
from where_is_answer.data.corpus import Corpus, Document, Question, Split
from where_is_answer.data.readers import Asked

CANDIDATES = 20  # documents, by BM25, in which an answer is looked for


class Placed(NamedTuple):
    corpus: Corpus
    unplaced: list[tuple[Asked, str]]  # each with the reason


class _Unplaced(Exception):
    pass


def place(documents: list[Document], asked: list[Asked], test_share: float) -> Placed:
    """Without a split in the file, `test_share` of the documents keep their questions back."""
    finder, found, unplaced = _Finder(documents), [], []
    for question in asked:
        if (question.split is None) != (asked[0].split is None):
            raise InputError(f"{question.where}: give a split for all questions, or for none")
        try:
            found.append((question, *finder.find(question)))
        except _Unplaced as reason:
            unplaced.append((question, str(reason)))

    order = sorted({n for _, n, _ in found}, key=lambda n: digest(vars(documents[n])))
    held_out = set(order[: max(1, round(test_share * len(order)))])
    questions: dict[Split, list[Question]] = {"train": [], "val": [], "test": []}
    for question, document, sentence in found:
        split = question.split or ("test" if document in held_out else "train")
        questions[split].append(Question(question.text, question.answers, sentence))
    return Placed(Corpus(documents, questions), unplaced)


class _Finder:
    def __init__(self, documents: list[Document]) -> None:
        self._documents = documents
        self._index = BM25([" ".join((d.title, *d.sentences)) for d in documents])
        self._by_title = defaultdict(list)
        for number, document in enumerate(documents):
            self._by_title[document.title.casefold()].append(number)

    def find(self, question: Asked) -> tuple[int, int]:
        """The numbers of its document and its sentence."""
        scores = self._index.scores(question.text)
        if question.document is None:
            best = (-scores).argsort(kind="stable")[:CANDIDATES]
            candidates = [int(n) for n in best if scores[n] > 0 or len(scores) == 1]
        elif not (candidates := self._by_title.get(question.document.casefold(), [])):
            raise _Unplaced("no document has its title")
        if question.index is not None:
            candidates = [
                n for n in candidates if question.index < len(self._documents[n].sentences)
            ]
            if not candidates:
                raise _Unplaced("its index is past the end of its document")

        holders = {n: found for n in candidates if (found := self._holders(n, question))}
        # An index is trusted even where the sentence spells the answer in another way.
        ranked = sorted(
            holders or candidates * (question.index is not None), key=lambda n: -scores[n]
        )
        if not ranked:
            raise _Unplaced("no sentence holds its answer")
        if len(ranked) > 1 and scores[ranked[0]] == scores[ranked[1]]:
            raise _Unplaced("several documents fit it equally")
        if question.index is not None:
            return ranked[0], question.index
        words, sentences = set(_words(question.text)), self._documents[ranked[0]].sentences
        return ranked[0], max(
            holders[ranked[0]], key=lambda n: len(words & set(_words(sentences[n])))
        )

    def _holders(self, document: int, question: Asked) -> list[int]:
        """The sentences with an answer in whole words."""
        answers = [f" {' '.join(words)} " for words in map(_words, question.answers) if words]
        return [
            number
            for number, sentence in enumerate(self._documents[document].sentences)
            if question.index in (None, number)
            and any(answer in f" {' '.join(_words(sentence))} " for answer in answers)
        ]


def _words(text: str) -> list[str]:
    return normalise("".join(c if c.isalnum() else " " for c in text)).split()

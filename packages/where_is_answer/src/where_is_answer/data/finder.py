"""Finding the document and the sentence that answer a question."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import islice

from posbias.tasks.answers import contains_answer
from posbias.tasks.bm25 import BM25
from posbias.tasks.questions import gist
from posbias.tasks.words import words
from where_is_answer.data.corpus import Article
from where_is_answer.data.readers import Asked

CANDIDATES = 20  # documents, by BM25, in which an answer is looked for

Ranked = list[tuple[int, float]]  # documents with their scores, best first


class Unplaced(Exception):
    pass


class Finder:
    def __init__(self, documents: list[Article]) -> None:
        self._documents = documents
        self._index = BM25([" ".join((d.title, *d.sentences)) for d in documents])
        self._sentences_by_word = cache(self._invert)
        self._by_title = defaultdict(list)
        for number, document in enumerate(documents):
            # Either part of "heading: one under it" will do.
            for title in set(map(gist, (document.title, *document.title.split(": ", 1)))):
                self._by_title[title].append(number)

    def find(self, question: Asked) -> tuple[int, int]:
        """The numbers of its document and its sentence."""
        if not question.answers:
            raise Unplaced("it is marked as unanswerable")
        ranked, index = self._candidates(question), question.index
        if question.document is not None and not ranked:
            raise Unplaced("no document has its title")
        if index is not None and ranked:
            document = _best(ranked, lambda n: index in self._holders(n, question))
            if document is not None:
                return document, index
            # An index is trusted where its document spells the answer in another way.
            if not self._holders(ranked[0][0], question):
                document = _best(ranked, lambda n: index < len(self._documents[n].sentences))
                if document is None:
                    raise Unplaced("its index is past the end of its document")
                return document, index
        if (document := _best(ranked, lambda n: self._holders(n, question))) is None:
            raise Unplaced("no sentence holds its answer")
        by_word, asked = self._sentences_by_word(document), set(words(question.text))
        return document, max(
            self._holders(document, question),
            key=lambda n: sum(n in by_word.get(word, ()) for word in asked),
        )

    def sentences_with_answer(self, question: Asked) -> list[int]:
        """In the document that fits it best."""
        ranked = self._candidates(question)
        return self._holders(ranked[0][0], question) if ranked else []

    def _candidates(self, question: Asked) -> Ranked:
        if question.document is None:
            best = islice(self._index.ranking(question.text), CANDIDATES)
            return [(n, score) for n, score in best if score > 0 or len(self._documents) == 1]
        titled = self._by_title.get(gist(question.document), [])
        scores = self._index.scores(question.text, titled)
        return sorted(zip(titled, scores, strict=True), key=lambda pair: -pair[1])

    def _holders(self, document: int, question: Asked) -> list[int]:
        """The sentences that hold an answer. Only those with its rarest word are read."""
        sentences, by_word = self._documents[document].sentences, self._sentences_by_word(document)
        everywhere, likely = range(len(sentences)), set[int]()
        for answer in question.answers:
            for closed_up in (False, True):
                holders = [by_word.get(word, set()) for word in words(answer, closed_up)]
                likely.update(sorted(holders, key=len)[0] if holders else everywhere)
        return [n for n in sorted(likely) if contains_answer(sentences[n], question.answers)]

    def _invert(self, document: int) -> dict[str, set[int]]:
        found = defaultdict(set)
        for number, sentence in enumerate(self._documents[document].sentences):
            for word in (*words(sentence), *words(sentence, closed_up=True)):
                found[word].add(number)
        return found


def _best(ranked: Ranked, fits: Callable[[int], object]) -> int | None:
    for place, (document, score) in enumerate(ranked):
        if fits(document):
            if any(own == score and fits(other) for other, own in ranked[place + 1 :]):
                raise Unplaced("several documents fit it equally")
            return document
    return None

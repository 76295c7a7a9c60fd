"""Placing a user's questions in their documents, checking their indices, and the split."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from posbias.errors import InputError
from posbias.files import digest
from posbias.tasks.questions import gist
from where_is_answer.data.corpus import Article, Corpus, PlacedQuestion, Split
from where_is_answer.data.finder import Finder, Unplaced
from where_is_answer.data.readers import Asked


class Placed(NamedTuple):
    corpus: Corpus
    unplaced: list[tuple[Asked, str]]  # each with the reason
    notes: list[str]  # for the report


def place(documents: list[Article], asked: list[Asked], test_share: float) -> Placed:
    """Without a split in the file, `test_share` of the documents keep their questions back."""
    _check_splits(asked)
    finder, found, unplaced, seen = Finder(documents), [], [], set()
    asked, notes = _with_indices_checked(asked, finder)
    for question in asked:
        try:
            # The prompt holds no document, so the same words are the same question.
            if gist(question.text) in seen:
                raise Unplaced("it repeats an earlier question")
            found.append((question, *finder.find(question)))
            seen.add(gist(question.text))
        except Unplaced as reason:
            unplaced.append((question, str(reason)))
    if moved := sum(question.index not in (None, sentence) for question, _, sentence in found):
        notes.append(f"{moved} questions were moved from their index to where the answer stands.")

    order = sorted({n for _, n, _ in found}, key=lambda n: digest(vars(documents[n])))
    held_out = set(order[: max(1, round(test_share * len(order)))])
    questions: dict[Split, list[PlacedQuestion]] = {"train": [], "val": [], "test": []}
    places: dict[Split, list[tuple[int, int]]] = {"train": [], "val": [], "test": []}
    titles = _own_titles(documents)
    for question, document, sentence in found:
        split = question.split or ("test" if document in held_out else "train")
        questions[split].append(
            PlacedQuestion(question.text, question.answers, sentence, titles[document])
        )
        places[split].append((document, sentence))
    return Placed(Corpus(documents, questions), unplaced, notes + _shared(places))


def _own_titles(documents: list[Article]) -> list[str]:
    """Without a heading that several share, as in "Staff: Ann Lee", which no question repeats."""
    parts = [document.title.partition(": ") for document in documents]
    headings = Counter(heading for heading, _, _ in parts)
    return [
        own if own and headings[heading] > 1 else document.title
        for document, (heading, _, own) in zip(documents, parts, strict=True)
    ]


def _check_splits(asked: list[Asked]) -> None:
    trained = {gist(question.text): question for question in asked if question.split == "train"}
    for question in asked:
        if (question.split is None) != (asked[0].split is None):
            raise InputError(f"{question.where}: give a split for all questions, or for none")
        if question.split == "test" and (twin := trained.get(gist(question.text))):
            cause = f"this question is in both test and train ({twin.where}); remove one"
            raise InputError(f"{question.where}: {cause}")


def _with_indices_checked(asked: list[Asked], finder: Finder) -> tuple[list[Asked], list[str]]:
    """An index must mostly point to a sentence with the answer, counted from 0 or else from 1."""
    checked, hits = 0, Counter[int]()
    for question in asked:
        if question.index is not None and (sentences := finder.sentences_with_answer(question)):
            checked += 1
            hits.update(first for first in (0, 1) if question.index - first in sentences)
    first = int(hits[1] > hits[0] and all(question.index != 0 for question in asked))
    if checked and hits[first] <= checked / 2:
        note = (
            f"'index' points to the answer in only {hits[first]} of {checked} questions. It may "
            "be a row number, and was not used."
        )
        return [replace(question, index=None) for question in asked], [note]
    if first:
        note = "'index' counts from 1 in this file, and was read so."
        return [replace(q, index=q.index and q.index - 1) for q in asked], [note]
    return asked, []


def _shared(places: dict[Split, list[tuple[int, int]]]) -> list[str]:
    sentences, documents = set(places["train"]), {document for document, _ in places["train"]}
    if not (count := sum(document in documents for document, _ in places["test"])):
        return []
    return [
        f"{count} test questions share their document with a training question, and "
        f"{sum(place in sentences for place in places['test'])} also the sentence."
    ]

"""A cure that picks or orders passages, applied to the objects of the caller's own pipeline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeVar

from posbias.errors import InputError
from posbias.models.subject import Rewrite
from posbias.tasks.passages import TEXT_KEYS, as_document, has_blank_text
from posbias.tasks.prompts import Prompt
from posbias.tasks.questions import Document
from posbias.text_files import say_once

Passage = TypeVar("Passage")
FIELDS = (*TEXT_KEYS, "title", "metadata")


@dataclass(frozen=True)
class Arranger:
    """Gives back the very objects that it got, so they keep their ids and metadata."""

    rewrite: Rewrite

    def __call__(self, question: str, passages: Iterable[Passage]) -> list[Passage]:
        if isinstance(passages, str | Mapping):
            raise InputError("the passages must be a list, with the best one first")
        given = list(passages)
        documents = tuple(_document(passage, number) for number, passage in enumerate(given, 1))
        prompt = Prompt(question, documents, is_ranked=True)
        changed = self.rewrite(prompt)
        if changed.template != prompt.template:
            say_once("This cure changes the template, so make that change in your own prompt")

        # By identity, since two passages may have the same text.
        own = {id(document): passage for document, passage in zip(documents, given, strict=True)}
        if all(isinstance(passage, str) for passage in given):
            return [own.get(id(item), item.text) for item in changed.items]  # type: ignore[misc]
        if not all(id(item) in own for item in changed.items):
            raise InputError("this cure writes new passages, so give it strings")
        return [own[id(item)] for item in changed.items]


def _document(passage: object, number: int) -> Document:
    """The text and the title, read as from a log, so that a ranker sees what it was measured on."""
    if isinstance(passage, tuple | list) and len(passage) == 2 and isinstance(passage[1], Real):
        passage = passage[0]  # with its score
    if isinstance(passage, str):
        return Document(passage)
    if isinstance(passage, Mapping):
        fields = dict(passage)
    else:
        fields = {name: getattr(passage, name) for name in FIELDS if hasattr(passage, name)}
    if has_blank_text(fields):
        return Document("")
    return as_document(fields, f"passage {number}")

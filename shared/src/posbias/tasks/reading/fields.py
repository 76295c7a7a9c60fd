"""The fields that a reader expects, the user's names for them, and their values as text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Self

from posbias.errors import InputError, unknown
from posbias.tasks.reading.literals import opened
from posbias.text_files import say_once

Row = dict[str, Any]
Columns = tuple[tuple[str, str], ...]  # a field, and the column of the user's file that holds it


@dataclass(frozen=True)
class Fields:
    texts: tuple[str, ...]
    # Lists or objects. A table may spell one in a cell, or spread it over columns.
    structured: tuple[str, ...] = ()
    # The same, but a cell stays text for the reader to open, since it may be none of ours.
    optional: tuple[str, ...] = ()
    synonyms: tuple[tuple[str, ...], ...] = ()  # mapping one of them hides the others
    columns: Columns = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.texts + self.structured + self.optional

    def mapped(self, columns: Columns) -> Self:
        for field, _ in columns:
            if field not in self.names:
                raise InputError(unknown("field", field, self.names))
        return replace(self, columns=tuple((field, tidy_name(name)) for field, name in columns))


def tidy_name(name: str) -> str:
    return "_".join(name.lower().split())


def tidy_names(names: Iterable[str], what: str) -> list[str]:
    tidied = list(map(tidy_name, names))
    if len(set(tidied)) < len(tidied):
        raise InputError(f"two {what} are named {max(tidied, key=tidied.count)!r}")
    return tidied


def tidy(row: Row) -> Row:
    return dict(zip(tidy_names(row, "fields"), row.values(), strict=True))


def first_given(row: Row, *names: str) -> str | None:
    """The first of `names` that has a value."""
    return next((name for name in names if row.get(name) is not None), None)


def required(row: Row, *names: str) -> object:
    """The value under one of `names`, which mean the same."""
    if not (given := first_given(row, *names)):
        near = [name for name in get_close_matches(names[0], row, n=1) if name not in names]
        advice = f"is it {near[0]!r}?" if near else f"the fields are: {', '.join(list(row)[:20])}"
        raise InputError(f"{names[0]!r} is missing; {advice}")
    return row[given]


def as_text(value: object, what: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None:
        raise InputError(f"the {what} is missing")
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"the {what} must be text, and not empty")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(f"the {what} holds half of a Unicode surrogate pair") from None
    return value


def is_true(value: object) -> bool:
    return str(value).lower() in ("true", "1", "1.0")


def is_unanswerable(row: Row) -> bool:
    """As SQuAD 2.0 and MuSiQue mark it."""
    answers = opened(row.get("answers"), "answers")
    return (
        is_true(row.get("is_impossible"))
        or str(row.get("answerable")).lower() in ("false", "0", "0.0")
        or (isinstance(answers, dict) and opened(answers.get("text"), "answers") == [])
    )


def answers_of(row: Row, names: tuple[str, ...] = ("answers", "answer")) -> tuple[str, ...]:
    given = required(row, *names)
    name = first_given(row, *names) or ""
    if name.endswith("s"):
        given = opened(given, name)
    elif name != "answer":  # which is one text, whatever it looks like
        listed = opened(given, name, may_be_text=True)  # a reference in JSON stays that text
        if isinstance(listed, list) and all(isinstance(item, str) for item in listed):
            given = listed
    if isinstance(given, str) and "|" in given.strip("| "):
        if name.endswith("s"):
            say_once(f"{name!r} has values such as a|b, each of which is read as several answers")
            given = [part.strip() for part in given.split("|") if part.strip()]
        else:
            say_once(f"{name!r} has values such as a|b, each of which is read as one answer")
    answers: list[object] = []
    for answer in given if isinstance(given, list) else [given]:
        # SQuAD has {"text": [...]} or [{"text": ...}]
        texts = opened(answer.get("text", answer), name) if isinstance(answer, dict) else answer
        answers += texts if isinstance(answer, dict) and isinstance(texts, list) else [texts]
    if not (answers := [answer for answer in answers if answer is not None]):
        raise InputError("the list of answers is empty")
    return tuple(dict.fromkeys(as_text(answer, "answer") for answer in answers))

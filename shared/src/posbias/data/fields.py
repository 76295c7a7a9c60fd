"""The fields that a reader expects, the user's names for them, and their values as text."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Self

from posbias.errors import InputError, unknown

Row = dict[str, Any]
Columns = tuple[tuple[str, str], ...]  # a field, and the column of the user's file that holds it


@dataclass(frozen=True)
class Fields:
    texts: tuple[str, ...]
    # In a CSV file, a cell of these may spell a list or an object.
    structured: tuple[str, ...] = ()
    columns: Columns = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.texts + self.structured

    def mapped(self, columns: Columns) -> Self:
        for field, _ in columns:
            if field not in self.names:
                raise InputError(unknown("field", field, self.names))
        return replace(self, columns=tuple((field, tidy_name(name)) for field, name in columns))

    def of_column(self, name: str) -> list[str]:
        """The fields that a column with this tidy name holds."""
        if own := [field for field, column in self.columns if column == name]:
            return own
        return [] if name in dict(self.columns) else [name]


def tidy_name(name: str) -> str:
    return "_".join(name.lower().split())


def tidy(row: Row) -> Row:
    tidied = {tidy_name(name): value for name, value in row.items()}
    if len(tidied) < len(row):
        names = list(map(tidy_name, row))
        raise InputError(f"two fields are named {max(names, key=names.count)!r}")
    return tidied


def required(row: Row, *names: str) -> Any:
    """The value under one of `names`, which mean the same."""
    given = [name for name in names if row.get(name) is not None]
    if not given:
        near = [name for name in get_close_matches(names[0], row, n=1) if name not in names]
        raise InputError(f"{names[0]!r} is missing" + (f"; is it {near[0]!r}?" if near else ""))
    return row[given[0]]


def as_text(value: Any, what: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"the {what} must be text, and not empty")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(f"the {what} holds half of a Unicode surrogate pair") from None
    return value


def answers_of(row: Row) -> tuple[str, ...]:
    given = required(row, "answers", "answer")
    if not (answers := given if isinstance(given, list) else [given]):
        raise InputError("the list of answers is empty")
    return tuple(as_text(answer, "answer") for answer in answers)

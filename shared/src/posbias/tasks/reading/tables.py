"""CSV and TSV as spreadsheets and pandas write them. All values stay text."""

import csv
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path

from posbias.errors import InputError
from posbias.tasks.reading.columns import arranged, holds, places_of
from posbias.tasks.reading.fields import Fields, Row, tidy_name
from posbias.tasks.reading.literals import opened
from posbias.text_files import LONGEST_LINE, numbered_lines, say_once

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 50
MISSING = ("", "NaN", "nan")

Line = tuple[int, str]


def table_rows(path: Path, fields: Fields) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    lines = numbered_lines(path)
    top = list(islice((line for line in lines if not line[1].isspace()), 1))
    if not top:
        return
    top += islice(lines, MOST_TITLE_LINES - 1)
    skipped, delimiter = _find_header(path, [text for _, text in top], fields)
    header: list[str] = []
    for number, cells in _records(path, chain(top[skipped:], lines), delimiter):
        try:
            if not header:
                header = _header(cells, fields)
            elif any(cells) and not _repeats(header, cells):
                yield f"{path}, line {number}", _row(header, cells, fields)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None


def _records(path: Path, lines: Iterator[Line], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Many writers of TSV quote nothing, so there a quote that makes no sense is only a quote."""
    again: deque[Line] = deque()
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1]

    width = 0  # the header's
    while True:
        taken.clear()
        cells, cause = [], ""
        try:
            reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            unclosed = "end of data" in str(error)
            cause = "a quote is never closed" if unclosed else f"bad quotes: {error}"
        number, text = taken[0]
        is_row = [line.count(delimiter) + 1 == width for _, line in taken if not line.isspace()]
        swallows = width > 1 and is_row[:1] == [True] and any(is_row[1:])
        if delimiter == "\t" and any(is_row[:1]) and (cause or len(cells) != width or swallows):
            if not cause and not all(is_row):
                cause = "a quote takes in lines that look like rows; close it, or save as CSV"
            else:
                cells, cause = text.split("\t"), ""
                again.extendleft(reversed(taken[1:]))
        elif swallows and not cause and all(is_row):
            say_once(f"{path}, line {number}: a quoted value takes in lines that look like rows")
        if cause:
            raise InputError(f"{path}, line {number}: {cause}")
        width = width or len(cells)
        yield number, [cell.strip() for cell in cells]


def _find_header(path: Path, top: list[str], fields: Fields) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most known names."""

    def known(place: tuple[int, str]) -> int:
        cells = next(csv.reader([top[place[0]]], delimiter=place[1], skipinitialspace=True), [])
        names = [tidy_name(cell) for cell in cells if len(cell) < 200]
        named = {steps[0] for name in names for steps in places_of(name, fields)}
        named |= {f for f, column in fields.columns if any(holds(n, column) for n in names)}
        return len(named & set(fields.names))

    delimiters = "\t" * (".tsv" in path.name.lower()) + DELIMITERS
    best = max(product(range(len(top)), delimiters), key=known)
    if not known(best):
        examples = fields.texts[:1] + fields.structured[:1]
        wanted = " or ".join(repr(dict(fields.columns).get(name, name)) for name in examples)
        raise InputError(
            f"{path}, line 1: no header names a column such as {wanted}; "
            "add one, or map yours with --column FIELD=NAME"
        )
    return best


def _header(cells: list[str], fields: Fields) -> list[str]:
    header = list(map(tidy_name, cells))
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise InputError(f"two columns are named {name!r}")
    for _, column in fields.columns:
        if not any(holds(name, column) for name in header):
            raise InputError(f"no column is named {column!r}; there are: {', '.join(header)}")
    return header


def _repeats(header: list[str], cells: list[str]) -> bool:
    """As it does in files that were joined."""
    return len(cells) == len(header) and all(map(str.__eq__, map(tidy_name, cells), header))


def _row(header: list[str], cells: list[str], fields: Fields) -> Row:
    width = max(n for n, name in enumerate(header, 1) if name)
    if len(cells) < width or any(cells[width:]):
        advice = "; put a value that holds the delimiter in quotes" * (len(cells) > width)
        raise InputError(f"has {len(cells)} fields, and the header {width}{advice}")
    named = zip(header, cells, strict=False)
    row = arranged({n: None if cell in MISSING else cell for n, cell in named if n}, fields)
    return row | {field: opened(row[field], field) for field in fields.structured if field in row}

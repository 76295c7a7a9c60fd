"""CSV and TSV as spreadsheets and pandas write them. All values stay text."""

import csv
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path

from posbias.errors import InputError
from posbias.tasks.reading.columns import field_of, is_part_of
from posbias.tasks.reading.fields import Fields, Row, tidy_name, tidy_names
from posbias.text_files import LONGEST_LINE, numbered_lines

MOST_TITLE_LINES = 50
MISSING = ("", "NaN", "nan")


def table_rows(path: Path, fields: Fields) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    lines = (line for _, line in numbered_lines(path))
    top = list(islice(lines, MOST_TITLE_LINES))
    if not "".join(top).strip():
        return
    skipped, delimiter = _find_header(path, top, fields)
    rest = chain(top[skipped:], lines)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        where = f"line {skipped + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            cause = "a quote is never closed" if "end of data" in str(error) else "a stray quote"
            advice = 'put such a value in quotes, and write its own as ""'
            raise InputError(f"{path}, {where}: {cause}; {advice}") from None
        try:
            if not header:
                header = _header(cells, fields)
            # The header comes again where files were joined.
            elif any(cells) and list(map(tidy_name, cells)) != header:
                yield where, _row(header, cells, delimiter)
        except InputError as error:
            raise InputError(f"{path}, {where}: {error}") from None


def _find_header(path: Path, top: list[str], fields: Fields) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most known names."""

    def known(place: tuple[int, str]) -> int:
        cells = next(csv.reader([top[place[0]]], delimiter=place[1], skipinitialspace=True), [])
        return len({field_of(tidy_name(cell), fields) for cell in cells} - {None})

    delimiters = "\t,;|" if ".tsv" in path.name.lower() else ",;\t|"
    best = max(product(range(len(top)), delimiters), key=known)
    if not known(best):
        wanted = dict(fields.columns).get(fields.names[0], fields.names[0])
        raise InputError(
            f"{path}, line 1: no header names a column such as {wanted!r}; "
            "add one, or map yours with --column FIELD=NAME"
        )
    return best


def _header(cells: list[str], fields: Fields) -> list[str]:
    names = tidy_names([cell for cell in cells if cell], "columns")
    for _, column in fields.columns:
        if not any(is_part_of(column, name) for name in names):
            raise InputError(f"no column is named {column!r}; there are: {', '.join(names)}")
    return list(map(tidy_name, cells))


def _row(header: list[str], cells: list[str], delimiter: str) -> Row:
    width = max(n for n, name in enumerate(header, 1) if name)
    if len(cells) < width or any(cells[width:]):
        advice = "; put a value that holds the delimiter in quotes" if len(cells) > width else ""
        raise InputError(f"has {len(cells)} fields, and the header {width}{advice}")
    # Many writers of TSV quote nothing, so two stray quotes would hide the rows between them.
    if delimiter == "\t" and any("\n" in c and c.count("\t") >= width - 1 > 0 for c in cells):
        raise InputError("a quote takes in lines that look like rows; close it, or save as CSV")
    named = zip(header, cells, strict=False)
    return {name: None if cell in MISSING else cell for name, cell in named if name}

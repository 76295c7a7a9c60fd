"""CSV and TSV as spreadsheets and pandas write them. All values stay text."""

import ast
import csv
import json
import re
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

from posbias.data.fields import Fields, Row, tidy_name
from posbias.errors import InputError
from posbias.json_text import AS_TYPED, parse_json
from posbias.text_files import LONGEST_LINE

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 50

_NUMBERED = re.compile(r"(.+?)s?[_.]?\d+")  # distractor_2
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_STARTS_A_STRUCTURE = re.compile(r"""\[\s*(["'{\[].*)?\]|\{\s*["'].*\}""", re.DOTALL)


def table_rows(path: Path, lines: Iterator[str], fields: Fields) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    top = list(islice(lines, MOST_TITLE_LINES))
    if not "".join(top).strip():
        return
    skipped, delimiter = _find_header(path, top, fields)
    reader = csv.reader(
        chain(top[skipped:], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header: list[str] = []
    line = skipped + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not header:
                header = _header(cells, fields)
            elif any(cells) and list(map(tidy_name, cells)) != header:  # joined files repeat it
                yield f"{path}, line {line}", _row(header, cells, fields)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = "a quote is never closed" if "end of data" in str(error) else f"bad quotes: {error}"
        raise InputError(f"{path}, line {line}: {cause}") from None
    except InputError as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _find_header(path: Path, top: list[str], fields: Fields) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most known names."""

    def known(place: tuple[int, str]) -> int:
        cells = next(csv.reader([top[place[0]]], delimiter=place[1], skipinitialspace=True), [])
        named = {field for cell in cells for field in fields.of_column(tidy_name(cell))}
        return len(named & set(fields.names))

    delimiters = "\t" * (".tsv" in path.name.lower()) + DELIMITERS
    best = max(product(range(len(top)), delimiters), key=known)
    if not known(best):
        wanted = ", ".join(dict(fields.columns).get(name, name) for name in fields.names[:4])
        raise InputError(
            f"{path}, line 1: no header names a column such as {wanted}; "
            "add one, or map yours with --column FIELD=NAME"
        )
    return best


def _header(cells: list[str], fields: Fields) -> list[str]:
    header = list(map(tidy_name, cells))
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"two columns are named {name!r}")
    for _, column in fields.columns:
        if column not in header:
            raise InputError(f"no column is named {column!r}; there are: {', '.join(header)}")
    return header


def _row(header: list[str], cells: list[str], fields: Fields) -> Row:
    width = max(n for n, name in enumerate(header, 1) if name)
    if len(cells) < width or any(cells[width:]):
        advice = "; put a value that holds the delimiter in quotes" * (len(cells) > width)
        raise InputError(f"has {len(cells)} fields, and the header {width}{advice}")
    row: Row = {}
    gathered: Row = {}  # from numbered columns, and from ones such as gold.title
    for name, cell in zip(header, cells, strict=False):
        for field in fields.of_column(name) if name and cell else ():
            parent, _, key = field.replace(".", "_").rpartition("_")
            numbered = _NUMBERED.fullmatch(field)
            if field in fields.structured:
                row[field] = _structure(cell, field)
            elif numbered and f"{numbered[1]}s" in fields.structured:
                gathered.setdefault(f"{numbered[1]}s", []).append(cell)
            elif parent in fields.structured and key in ("title", "text") and parent[-1] != "s":
                gathered.setdefault(parent, {})[key] = cell
            else:
                row[field] = cell
    for field, parts in gathered.items():
        own = row.pop(field, None) or row.pop(field.removesuffix("s"), None)
        if isinstance(parts, list):
            row[field] = (own if isinstance(own, list) else [own] if own else []) + parts
        else:
            row[field] = (own if isinstance(own, dict) else {"text": own}) | parts
    return row


def _structure(cell: str, field: str) -> Any:
    """A list or an object, in JSON or as Python prints it. Other cells stay as they are."""
    numbers = field.endswith("s") and re.fullmatch(r"\[[-\d.,\s]+\]", cell)
    if not numbers and not _STARTS_A_STRUCTURE.fullmatch(cell):
        return cell
    for spelling in (str, _python_to_json):
        try:
            return parse_json(spelling(cell), "", decoder=AS_TYPED)
        except (ValueError, SyntaxError):
            continue
    raise InputError(
        f'{field!r} looks like a list or an object, but is not valid; write ["a", "b"]'
    )


def _python_to_json(cell: str) -> str:
    def translate(found: re.Match[str]) -> str:
        if not found[1]:
            return {"True": "true", "False": "false", "None": "null"}[found[0]]
        return json.dumps(ast.literal_eval(found[1])) + "," * bool(found[2])

    # NumPy leaves out the commas.
    return re.sub(rf"""({_QUOTED})(\s+(?=["']))?|True|False|None""", translate, cell)

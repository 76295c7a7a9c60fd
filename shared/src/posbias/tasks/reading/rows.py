"""The records of a user's JSONL, JSON, CSV, TSV or Parquet file, each with where it stands."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, product
from pathlib import Path

from posbias.errors import InputError
from posbias.json_text import json_values
from posbias.tasks.reading.columns import arranged, field_of, is_part_of
from posbias.tasks.reading.fields import Fields, Row, tidy_name, tidy_names
from posbias.text_files import numbered_lines, read_blocks, say_once, suffix_of, within_memory

MOST_TITLE_LINES = 50
MISSING = ("", "NaN", "nan")
NO_OBJECT = "expected an object in braces"

RowSource = Path | Sequence[Mapping[str, object]]  # a file, or the same records in memory
Values = Iterator[tuple[str, object]]  # each with its place in the file, such as "line 3"


def name_of(records: RowSource) -> str:
    return str(records) if isinstance(records, Path) else "the given records"


def read_rows(records: RowSource, fields: Fields | None = None) -> Iterator[tuple[str, Row]]:
    """Yield ("FILE, line N", record), streamed. Numbers stay text, and a missing value is None.

    With `fields`, names are tidied and mapped. Without, CSV and TSV cannot be read.
    """
    for where, row in rows_and_faults(records, fields):
        if isinstance(row, InputError):
            raise InputError(f"{where}: {row}")
        yield where, row


def rows_and_faults(
    records: RowSource, fields: Fields | None
) -> Iterator[tuple[str, Row | InputError]]:
    """As `read_rows`, but a value that is no record, or a cut last line, gives its cause."""
    kind = format_of(records) if isinstance(records, Path) else None
    if not isinstance(records, Path):
        values = _numbered("record", map(_as_typed, records))
    elif kind == "table" and fields:
        values = _table_rows(records, fields)
    else:
        values = _parquet_rows(records) if kind == "parquet" else _json_rows(records, fields)
    with within_memory(name_of(records)):
        for number, (place, value) in enumerate(values):
            where = f"{records}, {place}" if kind else place
            if not isinstance(value, dict):
                yield where, value if isinstance(value, InputError) else InputError(NO_OBJECT)
                continue
            for row in _squad_rows(value):
                try:
                    row = arranged(row, fields, are_cells=kind == "table") if fields else row
                except InputError as error:
                    raise InputError(f"{where}: {error}") from None
                for field, column in fields.columns if fields and not number else ():
                    if row[field] is None:
                        say_once(f"{where}: has no {column!r}, which --column names")
                yield where, row


def format_of(path: Path) -> str:
    """ "parquet", "json" or "table". A file's content counts for more than its name."""
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return "parquet"
    if path.name.lower().endswith(".parquet.gz"):
        raise InputError(f"{path}: a gzipped Parquet file; unpack it")
    blocks = read_blocks(path, as_json=True)
    first = next((block for block in blocks if not block.isspace()), "").lstrip()
    suffix = suffix_of(path)
    if first.startswith(('{"', "[{")) or suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    return "json" if first.startswith(("{", "[")) and suffix not in (".csv", ".tsv") else "table"


def _table_rows(path: Path, fields: Fields) -> Values:
    """CSV and TSV as spreadsheets and pandas write them. All values stay text."""
    csv.field_size_limit(2**31 - 1)  # `numbered_lines` has its own limit
    lines = (line for _, line in numbered_lines(path))
    top = list(islice(lines, MOST_TITLE_LINES))
    if not "".join(top).strip():
        return

    def known(place: tuple[int, str]) -> int:
        cells = next(csv.reader([top[place[0]]], delimiter=place[1], skipinitialspace=True), [])
        return len(_known(cells, fields))

    # The header is the first line that, with one of the delimiters, has the most known names.
    delimiters = "\t,;|" if suffix_of(path) == ".tsv" else ",;\t|"
    skipped, delimiter = max(product(range(len(top)), delimiters), key=known)
    rest = chain(top[skipped:], lines)
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    line = skipped + 1
    try:
        for cells in ([cell.strip() for cell in cells] for cells in reader):
            try:
                header = header or _header(cells, fields)
                # The header comes again where files were joined.
                if any(cells) and list(map(tidy_name, cells)) != header:
                    yield f"line {line}", _table_row(header, cells, delimiter)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from None
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = "a quote is never closed" if "end of data" in str(error) else "a stray quote"
        advice = 'put such a value in quotes, and write its own as ""'
        raise InputError(f"{path}, line {line}: {cause}; {advice}") from None


def _header(cells: list[str], fields: Fields) -> list[str]:
    if not _known(cells, fields):
        wanted = dict(fields.columns).get(fields.names[0], fields.names[0])
        advice = "add one, or map yours with --column FIELD=NAME"
        raise InputError(f"no header names a column such as {wanted!r}; {advice}")
    names = tidy_names([cell for cell in cells if cell], "columns")
    for _, column in fields.columns:
        if not any(is_part_of(column, name) for name in names):
            raise InputError(f"no column is named {column!r}; there are: {', '.join(names)}")
    return list(map(tidy_name, cells))


def _table_row(header: list[str], cells: list[str], delimiter: str) -> Row:
    width = max(n for n, name in enumerate(header, 1) if name)
    if len(cells) < width or any(cells[width:]):
        advice = "; put a value that holds the delimiter in quotes" if len(cells) > width else ""
        raise InputError(f"has {len(cells)} fields, and the header {width}{advice}")
    # Many writers of TSV quote nothing, so two stray quotes would hide the rows between them.
    if delimiter == "\t" and any("\n" in c and c.count("\t") >= width - 1 > 0 for c in cells):
        raise InputError("a quote takes in lines that look like rows; close it, or save as CSV")
    named = zip(header, cells, strict=False)
    return {name: None if cell in MISSING else cell for name, cell in named if name}


def _json_rows(path: Path, fields: Fields | None) -> Values:
    values = json_values(path)
    match first := list(islice(values, 2)):
        case [(place, dict(whole))] if fields and place.startswith("line"):
            if inside := _records_inside(whole, fields):
                return _numbered("record", inside)
    return chain(first, values)


def _records_inside(whole: Row, fields: Fields) -> list[Row]:
    """Those under a key such as "data", or given column by column. Empty if it is one record."""
    values = list(whole.values())
    known = _known(whole, fields)
    if not known:
        lists = [_records_inside(v, fields) if isinstance(v, dict) else v for v in values]
        found = [rows for rows in lists if isinstance(rows, list) and _names_in(rows)]
        if found:  # DeepEval's scores may outnumber its test cases
            return max(found, key=lambda r: (bool(_known(_names_in(r), fields)), len(r)))
    by_column = not known.isdisjoint(fields.texts)
    if _are_objects(values) and all(value.keys() == values[0].keys() for value in values):
        if not known:
            return values
        if by_column or all(map(str.isdecimal, values[0])):  # as pandas saves by default
            return [{name: column[key] for name, column in whole.items()} for key in values[0]]
    if by_column and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    return []


def _squad_rows(row: Row) -> list[Row]:
    """An article of SQuAD gives a row for each question, as on the Hub. Any other row stays."""
    paragraphs = row["paragraphs"] if _are_objects(row.get("paragraphs")) else []
    return [
        {"title": row.get("title"), "context": paragraph.get("context")} | asked
        for paragraph in paragraphs
        if _are_objects(paragraph.get("qas"))
        for asked in paragraph["qas"]
    ] or [row]


def _parquet_rows(path: Path) -> Values:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            batches = (batch.to_pylist() for batch in file.iter_batches(batch_size=256))
            yield from _numbered("row", map(_as_typed, chain.from_iterable(batches)))
    except (ArrowException, OSError, UnicodeError):
        raise InputError(f"{path}: the Parquet file is cut short or damaged") from None


def _as_typed(value: object) -> object:
    """A value in memory, as JSON would give it."""
    if value is None or isinstance(value, bool):
        return value
    if hasattr(value, "tolist"):  # NumPy's
        return _as_typed(value.tolist())
    if hasattr(value, "model_dump"):  # a passage as LangChain or LlamaIndex has it
        return _as_typed(value.model_dump())
    if isinstance(value, Mapping):
        return {str(key): _as_typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_typed, value))
    if isinstance(value, str | bytes):
        return value.decode() if isinstance(value, bytes) else value
    # One missing value makes pandas store a column of whole numbers as floats.
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return None if text in ("nan", "NaT", "<NA>") else text


def _numbered(unit: str, values: Iterable[object]) -> Values:
    return ((f"{unit} {number}", value) for number, value in enumerate(values, 1))


def _known(names: Iterable[str], fields: Fields) -> set[str]:
    return {field for name in names if (field := field_of(tidy_name(name), fields))}


def _names_in(values: Iterable[object]) -> set[str]:
    return {name for value in values if isinstance(value, dict) for name in value}


def _are_objects(values: object) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, dict) for v in values)

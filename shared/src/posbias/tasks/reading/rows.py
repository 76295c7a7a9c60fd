"""The records of a user's JSONL, JSON, CSV, TSV or Parquet file, each with where it stands."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from posbias.errors import InputError
from posbias.json_text import json_values
from posbias.tasks.reading.columns import arranged
from posbias.tasks.reading.fields import Fields, Row
from posbias.tasks.reading.json_layouts import records_inside, squad_rows
from posbias.tasks.reading.literals import opened
from posbias.tasks.reading.tables import table_rows
from posbias.text_files import read_blocks, say_once, starts_with, suffix_of, within_memory

Records = Path | Sequence[Mapping[str, object]]  # a file, or the same records in memory
Values = Iterator[tuple[str, object]]  # each with its place in the file, such as "line 3"


def name_of(records: Records) -> str:
    return str(records) if isinstance(records, Path) else "the given records"


def read_rows(records: Records, fields: Fields | None = None) -> Iterator[tuple[str, Row]]:
    """Yield ("FILE, line N", record), streamed. Numbers stay text, and a missing value is None.

    With `fields`, names are tidied and mapped. Without, CSV and TSV cannot be read.
    """
    with within_memory(name_of(records)):
        kind = format_of(records) if isinstance(records, Path) else None
        values: Values
        if not isinstance(records, Path):
            values = ((f"record {n}", _as_typed(row)) for n, row in enumerate(records, 1))
        elif kind == "table" and fields:
            values = table_rows(records, fields)
        else:
            values = _parquet_rows(records) if kind == "parquet" else _json_rows(records, fields)
        for number, (place, value) in enumerate(values):
            where = f"{records}, {place}" if kind else place
            if not isinstance(value, dict):
                raise InputError(f"{where}: expected an object in braces")
            for row in squad_rows(value):
                try:
                    row = arranged(row, fields) if fields else row
                    if fields and kind == "table":
                        _open_cells(row, fields)
                except InputError as error:
                    raise InputError(f"{where}: {error}") from None
                for field, column in fields.columns if fields and not number else ():
                    if row[field] is None:
                        say_once(f"{where}: has no {column!r}, which --column names")
                yield where, row


def _open_cells(row: Row, fields: Fields) -> None:
    for field in fields.structured:
        try:
            if field in row:
                row[field] = opened(row[field], field)
        except InputError:
            # Beside a reference, `answer` is a system's reply, which may look like anything.
            synonyms = next((names for names in fields.synonyms if field in names), ())
            if len(row.keys() & synonyms) < 2:
                raise


def format_of(path: Path) -> str:
    """ "parquet", "json" or "table". A file's content counts for more than its name."""
    if starts_with(path, b"PAR1"):
        return "parquet"
    if path.name.lower().endswith(".parquet.gz"):
        raise InputError(f"{path}: a gzipped Parquet file; unpack it")
    first = next((block for block in read_blocks(path) if not block.isspace()), "").lstrip()
    suffix = suffix_of(path)
    if first.startswith(('{"', "[{")) or suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    return "json" if first.startswith(("{", "[")) and suffix not in (".csv", ".tsv") else "table"


def _json_rows(path: Path, fields: Fields | None) -> Values:
    values = json_values(path)
    first = list(islice(values, 2))
    match first:
        case [(place, dict(whole))] if fields and place.startswith("line"):
            inside = records_inside(whole, fields)
            first = [(f"record {n}", row) for n, row in enumerate(inside, 1)] or first
    return chain(first, values)


def _parquet_rows(path: Path) -> Values:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            batches = (batch.to_pylist() for batch in file.iter_batches(batch_size=256))
            for number, row in enumerate(chain.from_iterable(batches), 1):
                yield f"row {number}", _as_typed(row)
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

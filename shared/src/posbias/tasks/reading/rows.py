"""The records of a user's JSONL, JSON, CSV, TSV or Parquet file, each with where it stands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from posbias.errors import InputError
from posbias.json_text import json_values
from posbias.tasks.reading.columns import arranged
from posbias.tasks.reading.fields import Fields, Row, tidy_name
from posbias.tasks.reading.json_layouts import records_inside, squad_rows
from posbias.tasks.reading.tables import table_rows
from posbias.text_files import (
    LARGEST_FILE,
    MB,
    check_size,
    read_blocks,
    say_once,
    suffix_of,
    unpacked,
    within_memory,
)

Rows = Iterator[tuple[str, Row]]
Records = Path | Sequence[Mapping[str, Any]]  # a file, or the same records in memory


def name_of(records: Records) -> str:
    return str(records) if isinstance(records, Path) else "the given records"


def read_rows(records: Records, fields: Fields | None = None) -> Rows:
    """Yield ("FILE, line N", record), streamed. Numbers stay text, and a missing value is None.

    With `fields`, names are tidied and mapped. Without, CSV and TSV cannot be read.
    """
    rows: Iterator[tuple[str, Any]]
    with within_memory(name_of(records)):
        if not isinstance(records, Path):
            rows = ((f"record {n}", _as_typed(row)) for n, row in enumerate(records, 1))
        elif (kind := format_of(records)) == "table" and fields:
            yield from table_rows(records, fields)
            return
        else:
            rows = _parquet_rows(records) if kind == "parquet" else _json_rows(records, fields)
        for number, (where, row) in enumerate(rows):
            if not isinstance(row, dict):
                raise InputError(f"{where}: expected an object in braces")
            try:
                for own in squad_rows(row):
                    if fields and not number:
                        _warn_of_absent_columns(where, own, fields)
                    yield where, arranged(own, fields) if fields else own
            except InputError as error:
                raise InputError(f"{where}: {error}") from None


def format_of(path: Path) -> str:
    """ "parquet", "json" or "table". A file's content counts for more than its name."""
    with unpacked(path) as file:
        if file.read(4) == b"PAR1":
            return "parquet"
    first = next((block for block in read_blocks(path) if not block.isspace()), "").lstrip()
    suffix = suffix_of(path)
    if first.startswith(('{"', "[{")) or suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    return "json" if first.startswith(("{", "[")) and suffix not in (".csv", ".tsv") else "table"


def _warn_of_absent_columns(where: str, row: Row, fields: Fields) -> None:
    for field, column in fields.columns:
        is_there = column in map(tidy_name, row) or arranged(row, fields).get(field) is not None
        if not is_there:
            say_once(f"{where}: has no {column!r}, which --column names")


def _json_rows(path: Path, fields: Fields | None) -> Iterator[tuple[str, Any]]:
    values = json_values(path)
    first = list(islice(values, 1))
    if fields and first and first[0][0].startswith("line") and isinstance(first[0][1], dict):
        inside = records_inside(first[0][1], fields)
        if inside is not None and len(first := [*first, *islice(values, 1)]) == 1:
            first = [(f"record {number}", row) for number, row in enumerate(inside, 1)]
    return ((f"{path}, {where}", row) for where, row in chain(first, values))


def _parquet_rows(path: Path) -> Iterator[tuple[str, Any]]:
    from pyarrow import ArrowException, parquet

    with ExitStack() as stack:
        file = stack.enter_context(unpacked(path))
        if hasattr(file, "fileobj"):  # Parquet is read by jumping about, which gzip cannot do
            file = _copy(path, file, stack.enter_context(TemporaryFile()))
        try:
            table = parquet.ParquetFile(file)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            check_size(path, sum(group.total_byte_size for group in groups), LARGEST_FILE)
            batches = (batch.to_pylist() for batch in table.iter_batches(batch_size=256))
            for number, row in enumerate(chain.from_iterable(batches), 1):
                yield f"{path}, row {number}", _as_typed(row)
        except (ArrowException, OSError, UnicodeError):
            raise InputError(f"{path}: the Parquet file is cut short or damaged") from None


def _as_typed(value: Any) -> Any:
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


def _copy(path: Path, source: IO[bytes], target: IO[bytes]) -> IO[bytes]:
    while block := source.read(16 * MB):
        target.write(block)
        check_size(path, target.tell(), LARGEST_FILE)
    return target

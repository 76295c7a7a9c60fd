"""The objects in a user's JSONL, JSON or Parquet file, each with where it stands."""

import gzip
import json
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from posbias.errors import InputError

# Numbers stay as typed: the answer 1.50 is not the answer 1.5.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def read_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield ("FILE, line N", object). JSONL is streamed, and text may be gzipped."""
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    yield from _parquet_rows(path) if is_parquet else _json_rows(path)


def _parquet_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(path).iter_batches(batch_size=256)
        for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
            yield f"{path}, row {number}", DECODER.decode(json.dumps(row, default=str))
    except ArrowException:
        raise InputError(f"{path}: the Parquet file is cut short or damaged") from None


def _json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        with _open(path) as file:
            for where, row in _values(path, file):
                if not isinstance(row, dict):
                    raise InputError(f"{where}: expected an object in braces")
                yield where, row
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path}: the gzip file is cut short or damaged") from None


def _open(path: Path) -> IO[str]:
    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    with opener(path, "rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return opener(path, "rt", encoding=encoding)


def _values(path: Path, file: IO[str]) -> Iterator[tuple[str, Any]]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    for number, line in lines:
        if line.lstrip().startswith("[") or line.strip() == "{":  # one JSON value, not JSONL
            whole = _decode(path, number, line + file.read())
            for index, row in enumerate(whole if isinstance(whole, list) else [whole], 1):
                yield f"{path}, record {index}", row
        else:
            for at, text in chain([(number, line)], lines):
                yield f"{path}, line {at}", _decode(path, at, text.rstrip())


def _decode(path: Path, first_line: int, text: str) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise InputError(f"{path}, line {line}: not valid JSON: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}, line {first_line}: nested too deeply") from None

"""A user's file as lines of text, whatever its encoding and line ends, and gzipped or not."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import IO, Any

from posbias.console import say
from posbias.errors import InputError

MB = 2**20
# All after unpacking. docs/data.md states them.
LARGEST_FILE = 16_384 * MB
LARGEST_JSON_LIST = 4_096 * MB  # it is read whole
LONGEST_LINE = 64 * MB
LARGEST_SETTINGS = 16 * MB  # a config, a scales file, a template or reference values

PLAIN_TEXT = (".txt", ".md", ".text")


def suffix_of(path: Path) -> str:
    """In lower case, and before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        with opener(path, "rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path}: the gzip file is cut short or damaged") from None


def check_size(where: object, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{where}: larger than the limit of {limit // MB:,} MB")


def read_text(path: Path, limit: int = LARGEST_SETTINGS) -> str:
    return "".join(read_lines(path, limit))


def read_lines(path: Path, limit: int = LARGEST_FILE) -> Iterator[str]:
    """Streamed. Each ends in a newline, but perhaps the last."""
    check_size(path, path.stat().st_size, limit)
    with unpacked(path) as file:
        start = file.read(4)
        if start == b"PK\x03\x04":
            raise InputError(f"{path}: a zip file or a workbook; unpack it, or save it as CSV")
        encoding = json.detect_encoding(start)
        narrow = encoding.startswith("utf-8")
        file.seek(3 if encoding == "utf-8-sig" else 0)
        text = io.TextIOWrapper(file, "latin-1" if narrow else encoding)
        lines = _bounded(path, text, limit)
        try:
            yield from _decoded(path, lines) if narrow else lines
        except UnicodeError:
            raise InputError(f"{path}: the {encoding[:6].upper()} text is damaged") from None


def _bounded(path: Path, text: IO[str], limit: int) -> Iterator[str]:
    size = 0
    for number in count(1):
        if not (line := text.readline(min(limit, LONGEST_LINE) + 1)):
            return
        where, is_list = f"{path}, line {number}", number == 1 and line.startswith("[")
        if is_list and not line.endswith("\n"):
            line += text.readline(min(limit, LARGEST_JSON_LIST))
        check_size(path, size := size + len(line), limit)
        check_size(where, len(line), LARGEST_JSON_LIST if is_list else LONGEST_LINE)
        if "\0" in line:
            raise InputError(f"{where}: holds a zero byte, so it is not text")
        yield line


def _decoded(path: Path, lines: Iterator[str]) -> Iterator[str]:
    """The first line beyond ASCII decides, since Windows-1252 is hardly ever valid UTF-8."""
    decided: tuple[str, int] | None = None
    for number, line in enumerate(lines, 1):
        if line.isascii():
            yield line
            continue
        raw = line.encode("latin-1")
        lenient = raw.decode("utf-8", "replace")
        encoding = "UTF-8" if lenient.encode() == raw else "Windows-1252"
        decided = decided or (encoding, number)
        text = lenient if encoding == "UTF-8" else raw.decode("cp1252", "replace")
        if encoding != decided[0]:
            cause = f"is not in {decided[0]}, as line {decided[1]} is"
            raise InputError(f"{path}, line {number}: {cause}; save the file as UTF-8")
        if encoding != "UTF-8":
            if "\ufffd" in text:
                cause = "neither UTF-8 nor Windows-1252; save the file as UTF-8"
                raise InputError(f"{path}, line {number}: {cause}")
            _say_once(f"{path}: not UTF-8, so it is read as Windows-1252")
        yield text.removeprefix("\ufeff")  # of files that were joined


_say_once = cache(say)

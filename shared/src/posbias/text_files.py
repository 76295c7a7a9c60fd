"""A user's file as text: UTF-8 with any line ends, gzipped or not."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from posbias.console import say
from posbias.errors import InputError

MB = 2**20
# All after unpacking. docs/data.md states them.
LARGEST_FILE = 16_384 * MB
LARGEST_TEXT = 4_096 * MB  # it is read whole
LARGEST_SETTINGS = 16 * MB  # a config, a scales file, a template or reference values
LONGEST_LINE = 64 * MB

MARKDOWN = (".md", ".markdown", ".mdown", ".mkd", ".mdx")
PLAIN_TEXT = (".txt", ".text", *MARKDOWN)

_NOT_TEXT = re.compile("[\0\udc80-\udcff]+")  # those surrogates stand for bytes that are not UTF-8

say_once = cache(say)


def suffix_of(path: Path) -> str:
    """In lower case, and before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, limit: int = LARGEST_SETTINGS) -> str:
    with within_memory(path):
        return "".join(read_blocks(path, limit))


def numbered_lines(path: Path, limit: int = LARGEST_FILE) -> Iterator[tuple[int, str]]:
    lines = (line for block in read_blocks(path, limit) for line in io.StringIO(block))
    for number, line in enumerate(lines, 1):
        check_size(f"{path}, line {number}", len(line), LONGEST_LINE)
        yield number, line


def read_blocks(path: Path, limit: int = LARGEST_FILE, as_json: bool = False) -> Iterator[str]:
    """About a megabyte at a time. A block ends with its line, unless that is past the limit.

    JSON may be one long line, so its blocks end anywhere. Its writer may also have been killed, so
    half of a character, or zero bytes, at its very end are left out.
    """
    check_size(path, path.stat().st_size, limit)
    with path.open("rb") as raw:
        signature = raw.read(4)
    if signature == b"PK\x03\x04":
        raise InputError(f"{path}: a zip file or a workbook; unpack it, or save it as CSV")
    opener = gzip.open if signature.startswith(b"\x1f\x8b") else open
    size = 0
    line = 1
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while block := file.read(MB) + file.readline(MB if as_json else LONGEST_LINE + 1):
                size += len(block)
                check_size(path, size, limit)
                found = _NOT_TEXT.search(block)
                if found and as_json and found.end() == len(block) and not file.read(1):
                    block = block[: found.start()]
                elif found:
                    line += block.count("\n", 0, found.start())
                    cause = "holds a zero byte, so it is not" if found[0] == "\0" else "not"
                    raise InputError(f"{path}, line {line}: {cause} UTF-8 text; save it as UTF-8")
                line += block.count("\n")
                yield block.replace("\n\ufeff", "\n")  # where two files were joined
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path}: the gzip file is cut short or damaged") from None


def check_size(where: object, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{where}: larger than the limit of {limit // MB:,} MB")


@contextmanager
def within_memory(where: object) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"{where}: does not fit in memory; use a smaller file") from None

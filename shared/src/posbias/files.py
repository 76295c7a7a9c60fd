"""Writing files so that a kill never leaves half of one, and reading our own formats back."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from posbias.errors import InputError
from posbias.json_text import parse_json
from posbias.text_files import read_text


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # a lone surrogate has no bytes


def write_json(path: Path, content: object, *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_stored(path: Path, newest: int) -> dict[str, Any]:
    """One of our own JSON objects, in a format version that this release knows."""
    content = read_json(path)
    check_format(path, content.get("format") if isinstance(content, dict) else None, newest)
    return content


def check_format(where: object, found: object, newest: int) -> None:
    """Refuse a stored format that this release cannot know."""
    if isinstance(found, bool) or found not in range(1, newest + 1):
        raise InputError(
            f"{where}: has format version {found!r}, and this release reads up to {newest}"
            + ("; write it without quotes" if isinstance(found, str) else "")
        )


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep a second process out of `folder`. The system frees the lock after a kill."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another run is writing to this folder") from None
    try:
        yield
    finally:
        lock.release()


def set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Move those that exist into a new folder `earlier/N`, and give that."""
    if not (found := [name for name in names if os.path.lexists(folder / name)]):
        return None
    earlier = next(p for n in count(1) if not (p := folder / "earlier" / str(n)).exists())
    earlier.mkdir(parents=True)
    for name in found:
        (folder / name).rename(earlier / name)
    return earlier


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Weights are large and never change, so they are linked where the file system can."""
    if str(source).endswith(".safetensors"):
        try:
            return os.link(source, target)
        except OSError:
            pass
    shutil.copy2(source, target)


def digest(content: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    """Remembered while the file stays as it is: every run on a model asks about its weights."""
    status = path.stat()
    return _sha256(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _sha256(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

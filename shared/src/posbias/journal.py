"""Pieces of long work, each on disk the moment it is done, so that a kill loses one at most."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from posbias.errors import InputError
from posbias.files import check_format

FORMAT = 1


class Journal:
    """One JSON line a piece. A key must name all that its value depends on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values: dict[str, Any] = {}
        content = path.read_bytes() if path.exists() else b""
        *lines, torn = content.split(b"\n")
        for number, line in enumerate(lines, 1):
            if line.strip():
                self._read(f"{path}, line {number}", line)
        if torn:
            with path.open("r+b") as file:
                file.truncate(len(content) - len(torn))

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def add(self, key: str, value: Any) -> None:
        line = json.dumps({"format": FORMAT, "key": key, "value": value})
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.write(line.encode() + b"\n")
        self._values[key] = json.loads(line)["value"]  # as a resumed run will see it

    def once(self, key: str, work: Callable[[], Any]) -> Any:
        if key not in self._values:
            self.add(key, work())
        return self._values[key]

    def _read(self, where: str, line: bytes) -> None:
        try:
            entry = json.loads(line)
            version, self._values[entry["key"]] = entry["format"], entry["value"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{where}: damaged; remove the line, or use another folder") from None
        check_format(where, version, FORMAT)

"""Pieces of long work, each on disk the moment it is done, so that a kill loses one at most."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from posbias.errors import InputError
from posbias.files import atomic, check_format

FORMAT = 1

Entry = dict[str, Any]


class Journal:
    """One JSON line an entry. An entry's `key` must name all that its content depends on."""

    def __init__(self, path: Path, fields: Iterable[str] = ("value",)) -> None:
        """Every entry must have `fields`. Reading changes nothing on disk."""
        self.path = path
        self._fields = {"format", "key", *fields}
        self.entries: dict[str, Entry] = {}
        self._ends_mid_line = False
        if path.exists():
            with path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    self._read(f"{path}, line {number}", line)

    def append(self, entry: Entry) -> None:
        if self._ends_mid_line:
            self.replace(self.entries.values())
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(line := _line(entry))
        self.entries[entry["key"]] = json.loads(line)  # as a resumed run will see it

    def replace(self, entries: Iterable[Entry]) -> None:
        self.entries = {entry["key"]: entry for entry in entries}
        self._ends_mid_line = False
        with atomic(self.path) as file:
            file.writelines(map(_line, self.entries.values()))

    def get(self, key: str) -> Any:
        return self.entries.get(key, {}).get("value")

    def add(self, key: str, value: object) -> None:
        self.append({"key": key, "value": value})

    def once(self, key: str, work: Callable[[], object]) -> Any:
        if key not in self.entries:
            self.add(key, work())
        return self.get(key)

    def _read(self, where: str, line: bytes) -> None:
        self._ends_mid_line = not line.endswith(b"\n")
        try:
            entry = json.loads(line)
        except ValueError:
            cut_by_a_kill = self._ends_mid_line and b'{"format"'.startswith(line[:9])
            if cut_by_a_kill or not line.strip():
                return
            entry = None
        if not isinstance(entry, dict) or not self._fields <= set(entry):
            raise InputError(f"{where}: damaged; remove the line, or use another folder")
        check_format(where, entry["format"], FORMAT)
        self.entries[entry["key"]] = entry


def _line(entry: Entry) -> bytes:
    return json.dumps({"format": FORMAT, **entry}).encode() + b"\n"

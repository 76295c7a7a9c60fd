"""`samples.jsonl`: one line a sample, on disk the moment it finishes."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from posbias.errors import InputError
from posbias.files import atomic, check_format

FORMAT = 1

Sample = dict[str, Any]


class SampleLog:
    """A sample's `key` hashes all that its response depends on, so none is ever served stale."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "samples.jsonl"
        self._earlier = folder / "earlier-samples.jsonl"

    def responses(self, keys: Collection[str]) -> dict[str, tuple[str, bool]]:
        """Each stored response among `keys`, and whether it ran out of tokens."""
        return {
            sample["key"]: (sample["response"], "ran_out_of_tokens" in sample["flags"])
            for sample in self._all()
            if sample["key"] in keys
        }

    def begin(self, keys: Collection[str]) -> int:
        """Keep just these samples in the log. Others are set aside, and their number returned."""
        foreign = sum(sample["key"] not in keys for sample in _read(self.path))
        if foreign:
            others = (sample for sample in _read(self.path) if sample["key"] not in keys)
            _write(self._earlier, chain(_read(self._earlier), others))
        self.rewrite(sample for sample in self._all() if sample["key"] in keys)
        return foreign

    def append(self, sample: Sample) -> None:
        with self.path.open("ab") as file:
            file.write(_line(sample))

    def rewrite(self, samples: Iterable[Sample]) -> None:
        _write(self.path, samples)

    def _all(self) -> Iterator[Sample]:
        return chain(_read(self.path), _read(self._earlier))


def _read(path: Path) -> Iterator[Sample]:
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                sample = json.loads(line)
                version, *_ = (sample[name] for name in ("format", "key", "response", "flags"))
            except (ValueError, KeyError, TypeError):
                cut_by_a_kill = not line.endswith(b"\n") and b'{"format"'.startswith(line[:9])
                if cut_by_a_kill or not line.strip():
                    continue
                cause = "not a sample; remove the line, or use another folder"
                raise InputError(f"{path}, line {number}: {cause}") from None
            check_format(f"{path}, line {number}", version, FORMAT)
            yield sample


def _write(path: Path, samples: Iterable[Sample]) -> None:
    seen = set()
    with atomic(path) as file:
        for sample in samples:
            if sample["key"] not in seen:
                seen.add(sample["key"])
                file.write(_line(sample))


def _line(sample: Sample) -> bytes:
    return json.dumps({"format": FORMAT, **sample}).encode() + b"\n"

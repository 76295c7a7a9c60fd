"""What servers were asked apart from samples: a judge's marks, timings and trial prompts."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from posbias.journal import Journal
from posbias.models.interface import Usage

USAGE = "usage.jsonl"

_current: ContextVar["Meter | None"] = ContextVar("meter", default=None)


class Meter:
    """A sample keeps the usage of its own answer. This counts the rest."""

    def __init__(self) -> None:
        self.usage = Usage()

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def running_into(self, folder: Path, key: str) -> Iterator[None]:
        """Then adds its count to the one that is stored under `key`, also after an error."""
        try:
            with self.running():
                yield
        finally:
            if self.usage.requests:
                usage = self.usage + (stored_usage(folder, key) or Usage())
                Journal(folder / USAGE).add(key, usage.model_dump())
                self.usage = Usage()


def stored_usage(folder: Path, key: str) -> Usage | None:
    stored = Journal(folder / USAGE).get(key)
    return Usage(**stored) if stored else None


def count_on_meter(usage: Usage) -> None:
    if meter := _current.get():
        meter.usage += usage

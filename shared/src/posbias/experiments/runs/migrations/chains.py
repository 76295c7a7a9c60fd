"""Multi-hop tests that a release left unfinished. It kept their responses in `chains.jsonl`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.interface import Backend, Completion, Likelihood
from posbias.models.remembered import generate_once
from posbias.models.subject import Subject


def with_released_chains(subject: Subject, folder: Path) -> Subject:
    """The same subject, which goes on from that file if `folder` has it."""
    path = folder / "chains.jsonl"
    if not path.exists():
        return subject
    same = {field.name: getattr(subject, field.name) for field in fields(subject)}
    return _Resuming(**same, chains=Journal(path))


@dataclass(frozen=True, kw_only=True)
class _Resuming(Subject):
    chains: Journal

    @contextmanager
    def open(self, *, chat: bool) -> Iterator[Backend]:
        with super().open(chat=chat) as backend:
            yield _Remembering(backend, self.chains)


class _Remembering:
    def __init__(self, backend: Backend, chains: Journal) -> None:
        self._backend = backend
        self._chains = chains
        self.notes = backend.notes

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        yield from generate_once(lambda: self._backend, list(prompts), decoding, self._chains, None)

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        return self._backend.score(pairs)

"""A run is one training or one sweep; a record is what it leaves behind."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from posbias.errors import InputError
from posbias.evaluation.work import Work
from posbias.experiments.runs.code_digest import CORE_VERSION, method_digest
from posbias.experiments.runs.migrations import format_1, format_2
from posbias.experiments.runs.provenance import Provenance
from posbias.files import digest, read_stored, write_json
from posbias.settings import Settings

RECORD = "record.json"
RECORD_FORMAT = 3

S = TypeVar("S", bound=Settings)
Result = dict[str, Any]  # what a run found, as JSON. Each procedure has fields of its own


@dataclass(frozen=True)
class Procedure(Generic[S]):
    """A kind of run. Declaring one imports neither torch nor JAX."""

    name: str  # stored in records, so it never changes
    function: str  # "module:name" of a `Worker`
    settings: type[S]
    # Fingerprints of what the settings only point to: weights and data files.
    inputs: Callable[[S, Path | None], dict[str, str]] = lambda settings, data: {}
    work: Callable[[S], Work] = lambda settings: Work()
    # "module:name" of a function of the settings and the data folder. It loads no weights, and
    # raises `InputError` if the run would fail on its data, its context length or its method.
    check: str | None = None
    # Modules or files that the settings choose, such as a cure's. The key hashes their code too.
    code: Callable[[S], Sequence[str]] = lambda settings: ()
    # A made-up result of the planned size, from which `plan` tells what the run could decide.
    rehearsal: Callable[[S], Result] | None = None


@dataclass(frozen=True)
class Run:
    procedure: Procedure
    settings: Settings
    seed: int
    job: str  # runs with the same job share a process in the graph
    data: Path | None = None  # the user's data folder
    # Runs that must finish first. `settings` must say all about them, since it alone is stored.
    needs: tuple["Run", ...] = ()

    def seeded(self, seed: int) -> "Run":
        return replace(self, seed=seed, needs=tuple(need.seeded(seed) for need in self.needs))

    def made(self, record: "Record") -> bool:
        """Whether `record` has this run's settings, whatever its seed and its commit."""
        same_kind = record.procedure == self.procedure.name
        return (
            same_kind and self.procedure.settings.model_validate(record.settings) == self.settings
        )

    def record_among(self, records: Sequence["Record"]) -> "Record | None":
        return next((r for r in records if r.seed == self.seed and self.made(r)), None)

    @cached_property
    def setup(self) -> str:
        """Names what is measured, whatever the seed, the commit or the machine."""
        return digest([self.procedure.name, self.settings.model_dump(mode="json")])

    @property
    def identity(self) -> tuple[str, int]:
        """The same for two declarations of one run."""
        return self.setup, self.seed

    @cached_property
    def inputs(self) -> dict[str, str]:
        return self.procedure.inputs(self.settings, self.data)

    @cached_property
    def work(self) -> Work:
        return self.procedure.work(self.settings)

    @cached_property
    def key(self) -> str:
        """Changes whenever the result could."""
        modules = self.procedure.function.partition(":")[0], *self.procedure.code(self.settings)
        needs = [need.key for need in self.needs]
        code = [CORE_VERSION, *map(method_digest, modules)]
        return digest([self.setup, self.seed, self.inputs, *code, *needs])

    @cached_property
    def key_if_known(self) -> str | None:
        """None if a model cannot be reached. That must stop this run's job, and no other."""
        try:
            return self.key
        except InputError:
            return None


def with_needs(runs: Iterable[Run]) -> Iterator[Run]:
    """Each run after those that it needs. One that several need comes several times."""
    for run in runs:
        yield from with_needs(run.needs)
        yield run


class Finished(NamedTuple):
    folder: Path
    result: Result


@dataclass(frozen=True)
class Compute:
    """What a run is made with. Like the hardware, this is in its provenance and not in its key."""

    backend: Any = "transformers"  # as a `Subject` takes it
    device: str = "auto"
    nodes: int = 1
    work: Work | None = None  # of the run, whose cache must fit on the GPUs beside the weights


@dataclass(frozen=True)
class PendingRun:
    """A run as its worker sees it. `folder` survives a kill, and holds what resuming needs."""

    settings: Any
    seed: int
    folder: Path
    data: Path | None = None
    needs: tuple[Finished, ...] = ()
    compute: Compute = Compute()


@dataclass(frozen=True)
class Outcome:
    run: PendingRun
    result: Result  # small, but enough to assess the claims again
    seconds: float  # of all attempts together
    device: str
    backend: str | None = None


# A worker gets all its runs at once, so that it can load a model once or train side by side.
Worker = Callable[[Sequence[PendingRun]], Iterator[Outcome]]


class Record(BaseModel):
    format: int = RECORD_FORMAT
    procedure: str
    settings: dict[str, Any]
    seed: int
    key: str
    inputs: dict[str, str]
    provenance: Provenance
    result: Result


def read_record(path: Path) -> Record:
    """Of any format that a release wrote."""
    content = read_stored(path, RECORD_FORMAT)
    try:
        record = Record.model_validate(content)
        if record.format == 1:
            content = format_1.upgraded(content)
        if record.format <= 2:
            content |= format_2.upgraded(content["procedure"], content["settings"])
        return Record.model_validate(content)
    except (KeyError, TypeError, IndexError) as lacking:
        raise InputError(f"{path}: not a run's record: its settings lack {lacking}") from None
    except ValidationError as failure:
        error = failure.errors()[0]
        field = ".".join(map(str, error["loc"]))
        raise InputError(f"{path}: not a run's record: {field}: {error['msg']}") from None


def write_record(path: Path, record: Record) -> None:
    write_json(path, record.model_dump(mode="json") | {"format": RECORD_FORMAT}, indent=None)


def format_of_record(path: Path) -> int | None:
    """From the file's first bytes, where every release put it. None if they do not say."""
    try:
        with path.open("rb") as file:
            found = re.match(rb'\{"format": (\d+),', file.read(20))
    except OSError:
        return None
    return int(found[1]) if found else None


def read_records(paths: Iterable[Path]) -> list[Record]:
    records = []
    for path in sorted(paths):
        with suppress(
            FileNotFoundError
        ):  # its run is unfinished, or has just been given today's key
            records.append(read_record(path))
    return records

"""A run is one training or one sweep; a record is what it leaves behind."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from posbias.errors import InputError
from posbias.evaluation.work import Work
from posbias.experiments.runs.code_digest import CORE_VERSION, method_digest
from posbias.experiments.runs.provenance import Provenance
from posbias.files import digest
from posbias.settings import Settings

RECORD_FORMAT = 3


@dataclass(frozen=True)
class Procedure:
    """A kind of run. Declaring one imports neither torch nor JAX."""

    name: str  # stored in records, so it never changes
    function: str  # "module:name" of a `Worker`
    settings: type[Settings]
    # Fingerprints of what the settings only point to: weights and data files.
    inputs: Callable[[Any, Path | None], dict[str, str]] = lambda settings, data: {}
    work: Callable[[Any], Work] = lambda settings: Work()
    # "module:name" of a function of the settings and the data folder. It loads no weights, and
    # raises `InputError` if the run would fail on its data, its context length or its method.
    check: str | None = None
    # Modules or files that the settings choose, such as a cure's. The key hashes their code too.
    code: Callable[[Any], Sequence[str]] = lambda settings: ()
    # A made-up result of the planned size, from which `plan` tells what the run could decide.
    rehearsal: Callable[[Any], dict[str, Any]] | None = None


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


class Finished(NamedTuple):
    folder: Path
    result: dict[str, Any]


@dataclass(frozen=True)
class Compute:
    """What a run is made with. Like the hardware, this is in its provenance and not in its key."""

    backend: Any = "transformers"  # as a `Subject` takes it
    device: str = "auto"
    nodes: int = 1
    cache_bytes: float = 0  # that must fit beside the weights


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
    result: dict[str, Any]  # small, but enough to assess the claims again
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
    result: dict[str, Any]

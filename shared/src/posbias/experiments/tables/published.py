"""`results/published/SCALE/runs/`: evidence that adds up across commits and machines.

A published run is known by its settings and seed, and not by its code. It keeps its own
provenance, and never stands in for a run of the graph.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from posbias.experiments.runs.run import Record, Run, read_record, write_record
from posbias.experiments.tables.scales import Scale


class BySettings:
    """Finished runs of a scale, whatever code made them. Of two with one seed, the newer counts."""

    def __init__(self, scale: Scale, paths: Iterable[Path]) -> None:
        plans = reversed(scale.plans.items())  # a run that two packages use goes to the first
        self._declared = {run.setup: (name, run) for name, plan in plans for run in plan.runs}
        self._procedures = {run.procedure.name: run.procedure for _, run in self._declared.values()}
        self._runs: dict[str, dict[int, tuple[Path, Record]]] = defaultdict(dict)
        found = [(path, read_record(path)) for path in sorted(paths)]
        for path, record in sorted(found, key=lambda pair: pair[1].provenance.finished):
            if run := self._run_of(record):
                self._keep(run, path, record)

    @property
    def count(self) -> int:
        return sum(map(len, self._runs.values()))

    def lookup(self, runs: Sequence[Run]) -> list[Record]:
        """All seeds of these runs, also those that the scale does not ask for."""
        setups = dict.fromkeys(run.setup for run in runs)
        return [self._runs[s][seed][1] for s in setups for seed in sorted(self._runs[s])]

    def holds(self, run: Run) -> bool:
        return run.seed in self._runs[run.setup]

    def _keep(self, run: Run, path: Path, record: Record) -> None:
        """With the fields that its settings have gained since, so that it pairs with new runs."""
        today = record.model_copy(update={"settings": run.settings.model_dump(mode="json")})
        self._runs[run.setup][run.seed] = path, today

    def _run_of(self, record: Record) -> Run | None:
        """None unless the scale declares it. Today's settings class fills in fields added since."""
        procedure = self._procedures.get(record.procedure)
        if procedure is None:
            return None
        try:
            settings = procedure.settings.model_validate(record.settings)
        except ValidationError:
            return None
        run = Run(procedure, settings, record.seed, job="")
        return run if run.setup in self._declared else None


class Published(BySettings):
    def __init__(self, results: Path, scale: Scale) -> None:
        self.folder = results / "published" / scale.name
        super().__init__(scale, self.folder.glob("runs/*/*.json"))

    def merge(self, records: Iterable[Record]) -> list[Record]:
        """Add those that the scale declares. Only a newer run of the same seed replaces one."""
        added = {}
        for record in sorted(records, key=lambda record: record.provenance.finished):
            if not (run := self._run_of(record)):
                continue
            package, _ = self._declared[run.setup]
            path = self.folder / "runs" / package / f"{run.setup}-seed{record.seed}.json"
            if self.holds(run):
                path, standing = self._runs[run.setup][run.seed]
                if standing.provenance.finished >= record.provenance.finished:
                    continue
            write_record(path, record)
            self._keep(run, path, record)
            added[path] = record
        return list(added.values())

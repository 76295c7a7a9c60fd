"""`results/published/SCALE/runs/`: evidence that adds up across commits and machines.

A published run is known by its settings and seed, and not by its code. It keeps its own
provenance, and never stands in for a run of the graph.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from posbias.experiments.runs.run import RECORD, Record, Run, read_record, write_record
from posbias.experiments.tables.comparison import Comparison
from posbias.experiments.tables.scales import SCALES, Scale, scale_names


class BySettings:
    """Finished runs of a scale, whatever code made them. Of two with one seed, the newer counts."""

    def __init__(self, scale: Scale, paths: Iterable[Path]) -> None:
        plans = reversed(scale.plans.items())  # a run that two packages use goes to the first
        self._declared = {run.setup: (name, run) for name, plan in plans for run in plan.runs}
        self._procedures = {run.procedure.name: run.procedure for _, run in self._declared.values()}
        self._runs: dict[str, dict[int, tuple[Path, Record]]] = defaultdict(dict)
        self._undeclared: dict[Path, Record] = {}
        found = [(path, read_record(path)) for path in sorted(paths)]
        for path, record in sorted(found, key=lambda pair: pair[1].provenance.finished):
            if run := self._run_of(record):
                self._keep(run, path, record)
            else:
                self._undeclared[path] = record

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
        run = self._as_run(record)
        return run if run and run.setup in self._declared else None

    def _as_run(self, record: Record) -> Run | None:
        """None if the scale has no run of its kind, or if today's code refuses its settings."""
        procedure = self._procedures.get(record.procedure)
        if procedure is None:
            return None
        try:
            settings = procedure.settings.model_validate(record.settings)
        except ValidationError:
            return None
        return Run(procedure, settings, record.seed, job="")


class Published(BySettings):
    def __init__(self, results: Path, scale: Scale) -> None:
        self.folder = results / "published" / scale.name
        self._scale = scale
        self._store = results / "runs"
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

    def drop_undeclared(self, comparisons: Sequence[Comparison]) -> list[str]:
        """Take out the runs and files that the scale no longer has. Returns lines that say which.

        A run goes into the store, under a name that no key has. So the graph never uses it, and it
        is published again if the scale declares it again.
        """
        counts: Counter[str] = Counter()
        for path, record in self._undeclared.items():
            package = path.parent.name
            doubt = self._doubt_of(package)
            if record.procedure in self._procedures and not self._as_run(record):
                doubt = doubt or "today's code cannot read their settings"
            if doubt:
                counts[f"Undeclared runs of {package} that are kept, since {doubt}"] += 1
                continue
            write_record(self._store / f"dropped-{path.stem}" / RECORD, record)
            path.unlink()
            counts[f"Undeclared runs of {package} that were moved to {self._store}/dropped-*"] += 1
        lines = [f"{words}: {count}" for words, count in counts.items()]
        for comparison in comparisons:
            if not self._doubt_of(comparison.study.package):
                lines += self._drop_files(comparison)
        return lines

    def _doubt_of(self, package: str) -> str:
        """Why this machine may plan less for a package than the scale does elsewhere."""
        scale = self._scale
        if scale.name in scale_names() and scale.file.resolve().parent != SCALES.resolve():
            return f"{scale.file} is not the built-in scale {scale.name}"
        if package not in scale.studies:
            return "that package is not installed"
        return f"{scale.file} has no section for it" if scale.configs[package] is None else ""

    def _drop_files(self, comparison: Comparison) -> Iterator[str]:
        folder = self.folder / comparison.study.package
        shown = {output.name for output in comparison.shown}
        for values in sorted(folder.glob("*.csv")):
            if values.stem not in shown and values.with_suffix(".svg").exists():
                for suffix in (".md", ".tex", ".pdf", ".svg", ".csv"):
                    values.with_suffix(suffix).unlink(missing_ok=True)
                yield f"Deleted {values.with_suffix('.*')}, which the scale no longer fills"

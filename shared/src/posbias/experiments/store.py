"""Finished runs on disk, and the making of those that are missing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name

from pydantic import ValidationError

from posbias.console import say
from posbias.errors import InputError
from posbias.experiments.provenance import checkout_state, provenance
from posbias.experiments.runs import RECORD_FORMAT, Finished, Record, Run, Task, Worker
from posbias.files import check_format, exclusive, read_json, write_json

# Each waiting run holds a lock, and macOS allows a process 256 open files.
RUNS_AT_ONCE = 128


def read_record(path: Path) -> Record:
    content = read_json(path)
    check_format(path, content.get("format") if isinstance(content, dict) else None, RECORD_FORMAT)
    try:
        return Record.model_validate(content)
    except ValidationError as failure:
        error = failure.errors()[0]
        field = ".".join(map(str, error["loc"]))
        raise InputError(f"{path}: not a run's record: {field}: {error['msg']}") from None


def write_record(path: Path, record: Record) -> None:
    write_json(path, record.model_dump(mode="json"), indent=None)


class RunStore:
    """`RESULTS/runs/KEY/`, shared by all scales and unknown to Snakemake, which would wipe it."""

    def __init__(self, results: Path) -> None:
        self.root = results / "runs"

    def record(self, run: Run) -> Record | None:
        path = self.root / run.key / "record.json"
        return read_record(path) if path.exists() else None

    def lookup(self, runs: Sequence[Run]) -> list[Record]:
        """Those of `runs` that today's code and inputs have finished."""
        return [record for run in runs if run.key_if_known and (record := self.record(run))]

    def records(self) -> list[Record]:
        return [read_record(path) for path in sorted(self.root.glob("*/record.json"))]

    def complete(self, runs: Iterable[Run]) -> None:
        """Make every run that has no record yet, storing each as it finishes."""
        checkout_state()
        missing: dict[str, list[Run]] = defaultdict(list)
        for run in {run.key: run for run in runs}.values():
            if self.record(run) is None:
                missing[run.procedure.function].append(run)
        for function, alike in missing.items():
            self.complete(need for run in alike for need in run.needs)
            if not (alike := [run for run in alike if self.record(run) is None]):
                continue  # other runs needed them
            say(f"{alike[0].procedure.name}: {len(alike)} to run")
            for start in range(0, len(alike), RUNS_AT_ONCE):
                self._work(resolve_name(function), alike[start : start + RUNS_AT_ONCE])

    def _task(self, run: Run) -> Task:
        needs = (Finished(self.root / r.key, r.result) for r in self.lookup(run.needs))
        return Task(run.settings, run.seed, self.root / run.key, run.data, tuple(needs))

    def _work(self, worker: Worker, runs: list[Run]) -> None:
        by_folder = {self.root / run.key: run for run in runs}
        with ExitStack() as locks:
            for folder in by_folder:
                locks.enter_context(exclusive(folder))
            for outcome in worker([self._task(run) for run in runs]):
                run = by_folder[outcome.task.folder]
                record = Record(
                    procedure=run.procedure.name,
                    settings=run.settings.model_dump(mode="json"),
                    seed=run.seed,
                    key=run.key,
                    inputs=run.inputs,
                    provenance=provenance(outcome.device, outcome.seconds),
                    result=outcome.result,
                )
                write_record(outcome.task.folder / "record.json", record)

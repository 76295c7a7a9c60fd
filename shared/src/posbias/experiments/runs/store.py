"""Finished runs on disk, and the making of those that are missing."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

from posbias.console import say
from posbias.errors import InputError, raise_together
from posbias.experiments.runs.migrations.released_folders import ReleasedFolders
from posbias.experiments.runs.provenance import checkout_state, provenance
from posbias.experiments.runs.run import (
    RECORD,
    RECORD_FORMAT,
    Compute,
    Finished,
    PendingRun,
    Record,
    Run,
    Worker,
    format_of_record,
    read_record,
    read_records,
    write_record,
)
from posbias.files import exclusive
from posbias.training.recipe import MODEL

# Each waiting run holds a lock, and macOS allows a process 256 open files.
RUNS_AT_ONCE = 128


class RunStore:
    """`RESULTS/runs/KEY/`, shared by all scales and unknown to Snakemake, which would wipe it."""

    def __init__(self, results: Path, compute: Compute | None = None) -> None:
        self.root = results / "runs"
        self.compute = compute or Compute()

    def folder(self, run: Run) -> Path:
        folder = self.root / run.key
        return self.released.adopt(run) if not folder.exists() and self._older else folder

    @cached_property
    def released(self) -> ReleasedFolders:
        return ReleasedFolders(self.root, self._older)

    @cached_property
    def _older(self) -> list[Path]:
        """The folders that a release may have made: all without a record of today's format."""
        folders = (path for path in self.root.glob("[!.]*") if path.is_dir())
        return [folder for folder in folders if format_of_record(folder / RECORD) != RECORD_FORMAT]

    def record(self, run: Run) -> Record | None:
        path = self.folder(run) / RECORD
        return read_record(path) if path.exists() else None

    def lookup(self, runs: Sequence[Run]) -> list[Record]:
        """Those of `runs` that today's code and inputs have finished."""
        return [record for run in runs if run.key_if_known and (record := self.record(run))]

    def finished(self, runs: Sequence[Run]) -> tuple[Finished, ...]:
        records = ((run, self.record(run)) for run in runs)
        return tuple(Finished(self.folder(run), record.result) for run, record in records if record)

    def records(self) -> list[Record]:
        return read_records(self.root.glob(f"[!.]*/{RECORD}"))

    def complete(self, runs: Iterable[Run], with_models: Iterable[Run] = ()) -> None:
        """Make every run that has no record yet, storing each as it finishes.

        Those `with_models` are also made again if their model was removed. Bad input stops only
        its own run and those that need it, and is raised at the end.
        """
        checkout_state()
        failures: dict[str, str] = {}
        self._complete(list(runs), list(with_models), failures)
        raise_together(failures.values())

    def take(self, run: Run, record: Record) -> None:
        """Another commit's `record`, if `run` has its seed and inputs, and none of its own."""
        is_alike = run.key_if_known and (record.seed, record.inputs) == (run.seed, run.inputs)
        if is_alike and not self.record(run):
            write_record(self.folder(run) / RECORD, record.model_copy(update={"key": run.key}))

    def remove_model(self, run: Run) -> None:
        """Its record stays. Renamed first, so that a kill leaves no half model in its place."""
        going = self.folder(run) / f".{MODEL}.removed"
        shutil.rmtree(going, ignore_errors=True)
        with suppress(FileNotFoundError):
            going.with_name(MODEL).rename(going)
        shutil.rmtree(going, ignore_errors=True)

    def _is_whole(self, run: Run) -> bool:
        has_model = not run.work.recipe or (self.folder(run) / MODEL).is_dir()
        return has_model and self.record(run) is not None

    def _complete(self, runs: list[Run], with_models: list[Run], failures: dict[str, str]) -> None:
        """`failures` gains the cause for each run that fails, by its key or else its setup."""
        missing: dict[str, dict[str, Run]] = defaultdict(dict)
        for run, whole in [(r, False) for r in runs] + [(r, True) for r in with_models]:
            try:
                if not (self._is_whole(run) if whole else self.record(run)):
                    missing[run.procedure.function][run.key] = run
            except InputError as error:
                failures[run.setup] = str(error)
        for function, by_key in missing.items():
            self._complete([], [need for run in by_key.values() for need in run.needs], failures)
            ready = [run for run in by_key.values() if all(map(self._is_whole, run.needs))]
            # Other runs may have needed some of them meanwhile.
            ready = [run for run in ready if run.key not in failures and not self._is_whole(run)]
            if ready:
                say(f"{ready[0].procedure.name}: {len(ready)} to run")
            for start in range(0, len(ready), RUNS_AT_ONCE):
                part = ready[start : start + RUNS_AT_ONCE]
                try:
                    self._work(resolve_name(function), part)
                except InputError as error:
                    failures |= {run.key: str(error) for run in part if not self._is_whole(run)}

    def _pending(self, run: Run, folder: Path) -> PendingRun:
        compute = replace(self.compute, work=run.work)
        needs = self.finished(run.needs)
        return PendingRun(run.settings, run.seed, folder, run.data, needs, compute)

    def _work(self, worker: Worker, runs: list[Run]) -> None:
        by_folder = {self.folder(run): run for run in runs}
        with ExitStack() as locks:
            for folder in by_folder:
                locks.enter_context(exclusive(folder))
            pending = [self._pending(run, folder) for folder, run in by_folder.items()]
            for outcome in worker(pending):
                run = by_folder[outcome.run.folder]
                record = Record(
                    procedure=run.procedure.name,
                    settings=run.settings.model_dump(mode="json"),
                    seed=run.seed,
                    key=run.key,
                    inputs=run.inputs,
                    provenance=provenance(outcome.device, outcome.seconds, outcome.backend),
                    result=outcome.result,
                )
                write_record(outcome.run.folder / RECORD, record)

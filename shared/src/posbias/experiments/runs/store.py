"""Finished runs on disk, and the making of those that are missing."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

from pydantic import ValidationError

from posbias.console import say
from posbias.errors import InputError, raise_together
from posbias.experiments.runs.code_digest import CORE_VERSION
from posbias.experiments.runs.costs import cache_bytes
from posbias.experiments.runs.migrations.format_1 import upgraded
from posbias.experiments.runs.migrations.format_2 import without_removed_fields
from posbias.experiments.runs.migrations.released_keys import released_key
from posbias.experiments.runs.provenance import checkout_state, provenance
from posbias.experiments.runs.run import (
    RECORD_FORMAT,
    Compute,
    Finished,
    PendingRun,
    Record,
    Run,
    Worker,
)
from posbias.files import exclusive, read_stored, write_json
from posbias.training.recipe import MODEL

# Each waiting run holds a lock, and macOS allows a process 256 open files.
RUNS_AT_ONCE = 128
RECORD = "record.json"


def read_record(path: Path) -> Record:
    content = read_stored(path, RECORD_FORMAT)
    try:
        record = Record.model_validate(content)
        if record.format == 1:
            content = upgraded(content)
        if record.format <= 2:
            content["settings"] = without_removed_fields(content["settings"])
        return Record.model_validate(content)
    except (KeyError, TypeError, IndexError) as lacking:
        raise InputError(f"{path}: not a run's record: its settings lack {lacking}") from None
    except ValidationError as failure:
        error = failure.errors()[0]
        field = ".".join(map(str, error["loc"]))
        raise InputError(f"{path}: not a run's record: {field}: {error['msg']}") from None


def write_record(path: Path, record: Record) -> None:
    write_json(path, record.model_dump(mode="json") | {"format": RECORD_FORMAT}, indent=None)


class RunStore:
    """`RESULTS/runs/KEY/`, shared by all scales and unknown to Snakemake, which would wipe it."""

    def __init__(self, results: Path, compute: Compute | None = None) -> None:
        self.root, self.compute = results / "runs", compute or Compute()

    def folder(self, run: Run) -> Path:
        """One that a release made for the same run takes today's key, once."""
        folder = self.root / run.key
        if not folder.exists() and (released := self._released_folder(run)):
            for need in run.needs:
                self.folder(need)
            with suppress(OSError):  # it may be read-only, or another job may have been faster
                released.rename(folder)
            return released if released.exists() else folder
        return folder

    def record(self, run: Run) -> Record | None:
        path = self.folder(run) / RECORD
        return read_record(path) if path.exists() else None

    def lookup(self, runs: Sequence[Run]) -> list[Record]:
        """Those of `runs` that today's code and inputs have finished."""
        return [record for run in runs if run.key_if_known and (record := self.record(run))]

    def finished(self, runs: Sequence[Run]) -> tuple[Finished, ...]:
        records = ((run, self.record(run)) for run in runs)
        return tuple(Finished(self.folder(run), record.result) for run, record in records if record)

    def adopt_released(self, run: Run, twin: Run) -> None:
        """For a command whose defaults have changed. `twin` is the run that it used to declare.

        A released run that kept its samples is then graded again from them, by today's rules.
        """
        folder = self.folder(run)
        if not folder.exists() and (released := self._released_folder(twin)):
            released.rename(folder)
        record = self.record(run)
        if record is None or record.key == run.key:
            return
        for file in (*folder.glob(RECORD), *folder.glob("samples.jsonl")):
            shutil.copy2(file, file.with_name(f"released-{file.name}"))
        if (folder / "samples.jsonl").exists():
            (folder / RECORD).unlink()
        else:
            today = {"key": run.key, "settings": run.settings.model_dump(mode="json")}
            write_record(folder / RECORD, record.model_copy(update=today))

    def _released_folder(self, run: Run) -> Path | None:
        """Under another core its result would be stale."""
        key = released_key(run) if CORE_VERSION == 1 else None
        if key is None:
            return None
        same = (record for record in self._first_releases if record.seed == run.seed)
        same = (r for r in same if run.made(r) and run.inputs.items() <= r.inputs.items())
        folders = (self.root / name for name in (key, *(record.key for record in same)))
        return next(filter(Path.is_dir, folders), None)

    @cached_property
    def _first_releases(self) -> list[Record]:
        """The records of format 1, whose keys cannot be worked out again."""
        return [record for record in self.records() if record.format == 1]

    def records(self) -> list[Record]:
        records = []
        for path in sorted(self.root.glob(f"[!.]*/{RECORD}")):
            with suppress(FileNotFoundError):  # another job has just given it today's key
                records.append(read_record(path))
        return records

    def complete(self, runs: Iterable[Run], with_models: Iterable[Run] = ()) -> None:
        """Make every run that has no record yet, storing each as it finishes.

        Those `with_models` are also made again if their model was removed. Bad input stops only
        its own run and those that need it, and is raised at the end.
        """
        checkout_state()
        failures: dict[str, str] = {}
        self._complete(list(runs), list(with_models), failures)
        raise_together(failures.values())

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
        compute = replace(self.compute, cache_bytes=cache_bytes(run.work))
        needs = self.finished(run.needs)
        return PendingRun(run.settings, run.seed, folder, run.data, needs, compute)

    def _work(self, worker: Worker, runs: list[Run]) -> None:
        by_folder = {self.folder(run): run for run in runs}
        with ExitStack() as locks:
            for folder in by_folder:
                locks.enter_context(exclusive(folder))
            pending = [self._pending(run, folder) for folder, run in by_folder.items()]
            for outcome in worker(pending):
                run = by_folder[outcome.task.folder]
                record = Record(
                    procedure=run.procedure.name,
                    settings=run.settings.model_dump(mode="json"),
                    seed=run.seed,
                    key=run.key,
                    inputs=run.inputs,
                    provenance=provenance(outcome.device, outcome.seconds, outcome.backend),
                    result=outcome.result,
                )
                write_record(outcome.task.folder / RECORD, record)

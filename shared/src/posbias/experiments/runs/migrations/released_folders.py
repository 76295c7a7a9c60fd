"""Finding the folder that a release made for a run, and giving it today's key."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from posbias.evaluation.evaluate import SAMPLES
from posbias.experiments.runs.code_digest import CORE_VERSION
from posbias.experiments.runs.migrations.released_keys import released_key
from posbias.experiments.runs.run import (
    RECORD,
    Record,
    Run,
    format_of_record,
    read_record,
    read_records,
    write_record,
)


class ReleasedFolders:
    """Those among the `older` folders of a store's `root`."""

    def __init__(self, root: Path, older: Sequence[Path]) -> None:
        self._root = root
        self._older = older

    def adopt(self, run: Run) -> Path:
        """The run's folder. If a release made one, it takes today's key, once."""
        folder = self._root / run.key
        if folder.exists() or not (released := self._find(run)):
            return folder
        for need in run.needs:
            self.adopt(need)
        with suppress(OSError):  # it may be read-only, or another job may have been faster
            released.rename(folder)
        return released if released.exists() else folder

    def adopt_twin(self, run: Run, twin: Run) -> None:
        """For a command whose defaults have changed. `twin` is the run that it used to declare.

        A released run that kept its samples is then graded again from them, by today's rules.
        """
        folder = self.adopt(run)
        if not folder.exists() and (released := self._find(twin)):
            released.rename(folder)
        if not (folder / RECORD).exists():
            return
        record = read_record(folder / RECORD)
        if record.key == run.key:
            return
        for file in (*folder.glob(RECORD), *folder.glob(SAMPLES)):
            shutil.copy2(file, file.with_name(f"released-{file.name}"))
        if (folder / SAMPLES).exists():
            (folder / RECORD).unlink()
        else:
            today = {"key": run.key, "settings": run.settings.model_dump(mode="json")}
            write_record(folder / RECORD, record.model_copy(update=today))

    def _find(self, run: Run) -> Path | None:
        """Under another core its result would be stale."""
        key = released_key(run) if CORE_VERSION == 1 else None
        if key is None:
            return None
        same = (record for record in self._of_format_1 if record.seed == run.seed)
        same = (r for r in same if run.made(r) and run.inputs.items() <= r.inputs.items())
        folders = (self._root / name for name in (key, *(record.key for record in same)))
        return next(filter(Path.is_dir, folders), None)

    @cached_property
    def _of_format_1(self) -> Sequence[Record]:
        """Their keys cannot be worked out again."""
        paths = (folder / RECORD for folder in self._older)
        records = read_records(path for path in paths if format_of_record(path) in (1, None))
        return [record for record in records if record.format == 1]

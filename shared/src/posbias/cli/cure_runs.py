"""One cure on one task, as the runs that `compare` would make, for a paper's own command."""

import shutil
from pathlib import Path

from posbias.console import say
from posbias.cures.registry import Treatment
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.run import RECORD, Compute, Result, Run, read_record
from posbias.experiments.runs.store import RunStore
from posbias.experiments.runs.sweeps import Runs
from posbias.files import atomic
from posbias.journal import Journal
from posbias.models.subject import Subject
from posbias.reports.before_after import BeforeAfter
from posbias.settings import Settings
from posbias.tasks.task import Task


class CureRuns:
    """The fit, and the tests of the base model and of the cured one, in `out/runs`."""

    def __init__(
        self, cure: str, subject: Subject, task: Task, out: Path, seed: int, **options: Settings
    ) -> None:
        runs = Runs(seed=seed)
        sweep = Sweep.of(subject, task)
        treatment = Treatment.of(cure, sweep, **options)
        self._out = out
        self._base = runs.sweep(sweep)
        self._cured = runs.sweep(sweep, treatment, questions_follow_seed=seed != 0)
        (self.fit,) = self._cured.needs
        self.store = RunStore(out, Compute(subject.backend, subject.devices))

    def complete(self, run: Run, journals: Path) -> Result:
        """Make a run from what the folder `journals` holds, and bring that folder up to date.

        Each entry of a journal is keyed by all that it depends on. So the runs of other settings
        and of earlier releases share their work, and the record is always worked out again.
        """
        folder = self.store.folder(run)
        for path in journals.glob("*.jsonl"):
            own = Journal(folder / path.name, ())
            own.replace((Journal(path, ()).entries | own.entries).values())
        (folder / RECORD).unlink(missing_ok=True)
        try:
            self.store.complete([run])
        finally:
            for path in folder.glob("*.jsonl"):
                with path.open("rb") as source, atomic(journals / path.name) as target:
                    shutil.copyfileobj(source, target)
        return read_record(folder / RECORD).result

    def before_and_after(self, name: str, is_unchanged: bool = False) -> BeforeAfter:
        """On the same held-out questions. `name` describes the cured model, as "trained" does."""
        say("Testing the base model")
        before = Scores.model_validate(self.complete(self._base, self._out / "before"))
        if is_unchanged:
            return BeforeAfter(name, before, before)
        say(f"Testing the {name} model")
        after = Scores.model_validate(self.complete(self._cured, self._out / "after"))
        return BeforeAfter(name, before, after)

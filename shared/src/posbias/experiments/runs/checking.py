"""Whether a run can be made, found without its weights and without tokenising every prompt."""

from collections.abc import Sequence
from functools import cache
from heapq import nlargest
from pathlib import Path

from posbias.cures.registry import Treatment
from posbias.errors import raise_together
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.trials import Trials
from posbias.experiments.runs.run import Compute
from posbias.experiments.runs.sweeps import CuredSweep
from posbias.experiments.runs.workers import plain_subject
from posbias.settings import Settings
from posbias.tasks.questions import Split
from posbias.tasks.settings import choose_positions
from posbias.tasks.sources import with_files

LONGEST = 20  # prompts, by their characters


def check_test(settings: Settings, data: Path | None) -> None:
    sweep = settings if isinstance(settings, Sweep) else dict(settings)["task"]
    _check_cures(sweep, getattr(settings, "cures", ()))
    check_sweep(sweep, data)


def check_fit(settings: CuredSweep, data: Path | None) -> None:
    _check_cures(settings.task, settings.cures)
    settings.cures[-1].cure.check(settings.task, data)


def check_sweep(sweep: Sweep, data: Path | None, split: Split = "test") -> None:
    plain = sweep.changed(rope_scales=None, positions=(1,))
    choose_positions(sweep.positions, _items_that_fit(plain, data, split))


def _check_cures(sweep: Sweep, cures: Sequence[Treatment]) -> None:
    subject = plain_subject(sweep, Compute())
    raise_together(filter(None, (treatment.cure.obstacle(subject) for treatment in cures)))


@cache
def _items_that_fit(sweep: Sweep, data: Path | None, split: Split) -> int:
    trials = Trials(with_files(sweep, data), 0, split)
    for trial in nlargest(LONGEST, trials, key=lambda trial: len(trial.prompt)):
        trials.prompt_tokens(trial)
    return trials.items

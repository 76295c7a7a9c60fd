"""Whether a run's questions can be read and fit its model, found without the weights."""

from functools import cache
from heapq import nlargest
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pos2distill.lessons import R1, R2
from pos2distill.r2.settings import HopSweep
from pos2distill.r2.trials import HopTrials
from pos2distill.teacher import MOST_TRIES
from posbias.data.questions import Split
from posbias.data.sources import with_files
from posbias.errors import InputError
from posbias.probe.checking import LONGEST, check_sweep


def check(settings: Any, data: Path | None) -> None:
    task, trains = settings.task, isinstance(settings, R1 | R2)
    task = task.changed(limit=MOST_TRIES * settings.teaching.questions) if trains else task
    check_task = _check_hops if isinstance(task, HopSweep) else check_sweep
    check_task(task, data, "train" if trains else "test")


@cache
def _check_hops(task: HopSweep, data: Path | None, split: Split) -> None:
    with TemporaryDirectory() as folder:
        trials = HopTrials(with_files(task, data), Path(folder))
        prompts = [trials.prompt(q, None) for q in islice(trials.questions(split, 0), task.limit)]
    if not prompts:
        raise InputError(f"{task.data}: none of its questions fits and is in the {split} split")
    for prompt in nlargest(LONGEST, prompts, key=len):
        trials.encoder.encode(prompt, trials.decoding.max_new_tokens)

"""Whether a sweep can run, found without its weights and without tokenising every prompt."""

from functools import cache
from heapq import nlargest
from pathlib import Path

from posbias.backends.loading import load_config
from posbias.data.questions import Split
from posbias.data.sources import with_files
from posbias.probe.settings import Sweep, choose_positions
from posbias.probe.trials import Trials
from posbias.rope.hooks import check_family

LONGEST = 20  # prompts, by their characters


def check_sweep(sweep: Sweep, data: Path | None, split: Split = "test") -> None:
    if sweep.method or sweep.rope_scales:
        check_family(load_config(sweep.model, sweep.revision))
    plain = sweep.changed(method=None, routers=None, rope_scales=None, positions=(1,))
    choose_positions(sweep.positions, _items_that_fit(plain, data, split))


@cache
def _items_that_fit(sweep: Sweep, data: Path | None, split: Split) -> int:
    trials = Trials(with_files(sweep, data), 0, split)
    for trial in nlargest(LONGEST, trials, key=lambda trial: len(trial.prompt)):
        trials.prompt_tokens(trial)
    return trials.items

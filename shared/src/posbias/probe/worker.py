"""Sweeps as runs of the graph."""

import time
from collections.abc import Iterator, Sequence

from posbias.backends.loading import choose_device, device_name
from posbias.data.sources import locate
from posbias.experiments.runs import Outcome, Task
from posbias.probe.sweep import run_sweep


def sweep_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    device = choose_device()
    for task in tasks:
        named = {"data": task.settings.data, "template": task.settings.template}
        files = {field: str(locate(name, task.data)) for field, name in named.items() if name}
        started = time.monotonic()
        sweep = task.settings.model_copy(update=files)
        scores = run_sweep(sweep, task.folder, seed=task.seed, device=device)
        result = scores.model_dump(mode="json")
        yield Outcome(task, result, time.monotonic() - started, device_name(device))

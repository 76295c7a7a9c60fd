"""Searches as runs of the graph."""

from collections.abc import Iterator, Sequence

from lpes.search.panel import all_devices
from lpes.search.run import run_search
from posbias.backends.loading import device_name
from posbias.experiments.runs import Outcome, Task
from posbias.probe.procedures import with_files


def search_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    devices = all_devices()
    for task in tasks:
        search = task.settings.changed(task=with_files(task.settings.task, task.data))
        found = run_search(search, task.folder, seed=task.seed, devices=devices)
        result = found.model_dump(mode="json")
        yield Outcome(task, result, found.device_seconds, device_name(devices[0]))

"""Whether a run's questions can be read and fit its model, found without the weights."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from lpes.runs.general import load_subjects
from lpes.runs.long_tasks import long_items
from lpes.runs.settings import Benchmark, Scaled
from lpes.search.settings import Search
from posbias.backends.loading import load_config
from posbias.experiments.runs import Task
from posbias.probe.checking import check_sweep
from posbias.rope.hooks import check_family


def check(settings: Search | Scaled | Benchmark, data: Path | None) -> None:
    if isinstance(settings, Benchmark):  # these cut their own prompts to fit
        _readable(settings.changed(model="any", revision=None, search=None), data)
        return
    check_family(load_config(settings.task.model, settings.task.revision))
    if isinstance(settings, Search):
        check_sweep(settings.task.changed(limit=settings.strategy.examples), data, "search")
    else:
        check_sweep(settings.task, data)


@cache
def _readable(benchmark: Benchmark, data: Path | None) -> None:
    if benchmark.suite == "general":
        load_subjects(benchmark)
        return
    with TemporaryDirectory() as folder:
        long_items(Task(benchmark, 0, Path(folder), data))

"""The loop of a worker whose tasks each need the whole device."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from posbias.backends.loading import choose_device, device_name
from posbias.errors import InputError, raise_together
from posbias.experiments.runs import Outcome, Task


def one_by_one(
    tasks: Sequence[Task],
    work: Callable[[Task, torch.device], dict[str, Any]],
    backend: Callable[[Task], str] = lambda task: "transformers",
) -> Iterator[Outcome]:
    """A task with bad input does not keep the others from running."""
    failures = []
    for task in tasks:
        started, device = time.monotonic(), choose_device(task.means.device)
        try:
            result = work(task, device)
        except InputError as error:
            failures.append(str(error))
            continue
        yield Outcome(task, result, time.monotonic() - started, device_name(device), backend(task))
        if device.type == "cuda":  # vLLM counts what torch has kept as taken
            gc.collect()
            torch.cuda.empty_cache()
    raise_together(failures)

"""The loop of a worker whose tasks each need the whole device."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from posbias.backends.loading import choose_device, device_name
from posbias.experiments.runs import Outcome, Task


def one_by_one(
    tasks: Sequence[Task], work: Callable[[Task, torch.device], dict[str, Any]]
) -> Iterator[Outcome]:
    device = choose_device()
    for task in tasks:
        started = time.monotonic()
        result = work(task, device)
        yield Outcome(task, result, time.monotonic() - started, device_name(device))

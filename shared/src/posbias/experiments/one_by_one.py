"""The loop of a worker whose runs each need the whole device."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from posbias.backends.cpu import computing_on
from posbias.backends.loading import choose_device, device_name, free_cards
from posbias.errors import InputError, raise_together
from posbias.experiments.runs import Outcome, PendingRun, Worker

OUT_OF_MEMORY = "the GPU ran out of memory; a training needs less with LoRA (--lora-rank) or ZeRO"


class Done(NamedTuple):
    result: dict[str, Any]
    backend: str = "transformers"
    seconds: float | None = None  # None: those of this attempt


def one_by_one(make: Callable[[PendingRun], Done]) -> Worker:
    """A worker from a function of one run. Bad input in one does not stop the others."""

    def worker(runs: Sequence[PendingRun]) -> Iterator[Outcome]:
        failures = []
        for run in runs:
            started, device = time.monotonic(), choose_device(run.compute.device)
            try:
                with computing_on(device):
                    result, backend, seconds = make(run)
            except InputError as error:
                failures.append(str(error))
            except torch.OutOfMemoryError:
                failures.append(OUT_OF_MEMORY)
            else:
                seconds = time.monotonic() - started if seconds is None else seconds
                yield Outcome(run, result, seconds, device_name(device), backend)
            free_cards()
        raise_together(failures)

    return worker

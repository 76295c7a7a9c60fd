"""The loop of a worker whose runs each need the whole device."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from posbias.errors import InputError, raise_together
from posbias.experiments.runs.run import Outcome, PendingRun, Result, Worker

OUT_OF_MEMORY = "the GPU ran out of memory; a training needs less with LoRA (--lora-rank) or ZeRO"


class Done(NamedTuple):
    result: Result
    backend: str = "transformers"
    seconds: float | None = None  # None: those of this attempt


def one_by_one(make: Callable[[PendingRun], Done]) -> Worker:
    """A worker from a function of one run. Bad input in one does not stop the others."""

    def worker(runs: Sequence[PendingRun]) -> Iterator[Outcome]:
        failures = []
        for run in runs:
            started = time.monotonic()
            try:
                with _device_for(run) as device:
                    result, backend, seconds = make(run)
            except InputError as error:
                failures.append(str(error))
            else:
                seconds = time.monotonic() - started if seconds is None else seconds
                yield Outcome(run, result, seconds, device, backend)
        raise_together(failures)

    return worker


@contextmanager
def _device_for(run: PendingRun) -> Iterator[str]:
    """Gives its name. A server or a function needs no device, and so no torch."""
    if not isinstance(run.compute.backend, str):
        yield "a function" if callable(run.compute.backend) else "a server"
        return

    import torch

    from posbias.models.cpu import computing_on
    from posbias.models.loading import choose_device, device_name, free_cards

    device = choose_device(run.compute.device.partition(",")[0].strip())
    try:
        with computing_on(device):
            yield device_name(device)
    except torch.OutOfMemoryError:
        raise InputError(OUT_OF_MEMORY) from None
    finally:
        free_cards()

"""Making runs on a language model: one by one, each under its cures."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from posbias.cures.cure import NOT_FITTED, Cure, Fitted
from posbias.cures.registry import Treatment
from posbias.errors import InputError, raise_together
from posbias.evaluation.evaluate import evaluate_into
from posbias.experiments.runs.run import Compute, Finished, Outcome, PendingRun, Result, Worker
from posbias.experiments.runs.shapes import cache_bytes
from posbias.models.interface import Source
from posbias.models.subject import Subject
from posbias.tasks.sources import with_files
from posbias.tasks.task import open_task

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
    from posbias.models.loading import choose_device, device_name, free_gpus

    device = choose_device(run.compute.device.partition(",")[0].strip())
    try:
        with computing_on(device):
            yield device_name(device)
    except torch.OutOfMemoryError:
        raise InputError(OUT_OF_MEMORY) from None
    finally:
        free_gpus()


def plain_subject(source: Source, compute: Compute) -> Subject:
    subject = Subject(source, compute.backend, compute.device, compute.nodes)
    if compute.work and subject.has_weights and subject.device.type == "cuda":
        subject = replace(subject, cache_bytes=cache_bytes(compute.work))
    scales = getattr(source, "rope_scales", None)
    return subject.scaled(scales) if scales else subject


def with_fits(
    cures: Sequence[Treatment], needs: Sequence[Finished]
) -> Iterator[tuple[Cure, Fitted]]:
    """Each cure with what its fit left. The fits come first among a run's needs."""
    fits = iter(needs)
    for treatment in cures:
        yield treatment.cure, Fitted(*next(fits)) if treatment.fitted_on else NOT_FITTED


def cured_subject(
    run: PendingRun, source: Source, cures: Sequence[Treatment] | None = None
) -> Subject:
    """`source` under the run's cures, or under only the first of them."""
    subject = plain_subject(source, run.compute)
    for cure, fitted in with_fits(run.settings.cures if cures is None else cures, run.needs):
        subject = cure.apply(subject, fitted)
    return subject


@one_by_one
def run_test(run: PendingRun) -> Done:
    sweep = getattr(run.settings, "task", run.settings)
    subject = cured_subject(run, sweep, getattr(run.settings, "cures", ()))
    task = open_task(with_files(sweep, run.data))
    is_trained = subject.source.model != sweep.model
    follows_seed = getattr(run.settings, "questions_follow_seed", False)
    seed = 0 if is_trained and not follows_seed else run.seed
    scores = evaluate_into(run.folder, subject, task, seed=seed)
    return Done({**scores.model_dump(mode="json"), **subject.reported}, subject.backend_name)


@one_by_one
def run_fit(run: PendingRun) -> Done:
    sweep = run.settings.task
    *earlier, treatment = run.settings.cures
    subject = cured_subject(run, sweep, earlier)
    cure = with_files(treatment.cure, run.data)
    if obstacle := cure.obstacle(subject):
        raise InputError(obstacle)
    result = cure.fit(subject, open_task(with_files(sweep, run.data)), run.folder, run.seed) or {}
    backend = "transformers" if cure.work(sweep).trained else subject.backend_name
    return Done(result, backend, result.get("device_seconds"))

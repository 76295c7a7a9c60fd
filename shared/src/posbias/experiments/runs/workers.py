"""Making the runs that `sweeps.py` declares."""

from collections.abc import Iterator, Sequence

from posbias.cures.cure import NOT_FITTED, Cure, Fitted
from posbias.cures.registry import Treatment
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.experiments.runs.one_by_one import Done, one_by_one
from posbias.experiments.runs.run import Compute, Finished, PendingRun
from posbias.models.interface import Source
from posbias.models.subject import Subject
from posbias.tasks.sources import with_files
from posbias.tasks.task import open_task


def plain_subject(source: Source, compute: Compute) -> Subject:
    subject = Subject(
        source, compute.backend, compute.device, compute.nodes, cache_bytes=compute.cache_bytes
    )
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

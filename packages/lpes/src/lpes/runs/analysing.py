"""The analyses as runs of the graph: each measures something on one held-out prompt at a time."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from transformers import PreTrainedModel

from lpes.analysis.attention import attention_by_place
from lpes.analysis.similarity import distances, variations
from lpes.analysis.timing import time_methods
from lpes.search.found import Found
from posbias.console import progress
from posbias.evaluation.sweep import Trials
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, one_by_one, plain_subject, with_fits
from posbias.journal import Journal
from posbias.models.subject import Install
from posbias.rope.patch import patch_rope
from posbias.tasks.sources import with_files
from posbias.tasks.task import open_task

# From the model, and a prompt's number and ids, to a value for each variant.
Measure = Callable[[PreTrainedModel, int, list[int]], Mapping[str, float | list[float]]]


@one_by_one
def time_answers(run: PendingRun) -> Done:
    subject = plain_subject(run.settings.task, run.compute)
    timed = [*run.settings.cures, *run.settings.rivals]
    methods: dict[str, Install | None] = {"base": None}
    for treatment, (cure, fitted) in zip(timed, with_fits(timed, run.needs), strict=True):
        methods[treatment.name] = cure.apply(subject, fitted).patches[0].install

    def measure(model: PreTrainedModel, number: int, ids: list[int]) -> dict[str, float]:
        time_methods(model, ids[:16], 2, methods, number)  # a first call is slow
        return time_methods(model, ids, run.settings.new_tokens, methods, number)

    return _each_prompt(run, measure)


@one_by_one
def measure_similarity(run: PendingRun) -> Done:
    """Each prompt draws its own noise and order, so that no one draw decides."""
    found = Found(**run.needs[0].result)
    rope_scales = found.best_curved or found.scales
    plain = run.settings.cures[0].cure.strategy.plain_layers

    def measure(model: PreTrainedModel, number: int, ids: list[int]) -> dict[str, float]:
        random = np.random.default_rng([run.seed, number])
        return distances(model, ids, variations(rope_scales, plain, random))

    return _each_prompt(run, measure)


@one_by_one
def measure_attention(run: PendingRun) -> Done:
    def measure(model: PreTrainedModel, number: int, ids: list[int]) -> dict[str, list[float]]:
        base = attention_by_place(model, ids)
        with patch_rope(model, scales=run.needs[0].result["scales"]):
            return {"base": base, "LPES": attention_by_place(model, ids)}

    return _each_prompt(run, measure)


def _each_prompt(run: PendingRun, measure: Measure) -> Done:
    """The answer is in the middle. The result has a list by prompt for each variant."""
    task, limit = open_task(with_files(run.settings.task, run.data)), run.settings.prompts
    task = task.changed(limit=limit, positions=(task.items // 2 + 1,))
    subject, rows = plain_subject(run.settings.task, run.compute), []
    trials, journal = Trials(task, run.seed, "test", subject), Journal(run.folder / "prompts.jsonl")
    with subject.model() as model, progress("prompts", limit) as count:
        for number, trial in enumerate(trials):
            ids = trials.encoder.encode(trial.prompt)
            rows.append(journal.once(trial.id, partial(measure, model, number, ids)))
            count(1)
    return Done({name: np.round([row[name] for row in rows], 6).tolist() for name in rows[0]})

"""Exact match on multi-hop questions, by the placement of their hops."""

from functools import cache
from heapq import nlargest
from pathlib import Path

from pydantic import JsonValue

from pos2distill.r2.prompts import final_answer
from pos2distill.r2.settings import HopSweep, Reasoning
from pos2distill.r2.task import MultiHop
from posbias.evaluation.evaluate import SAMPLES, evaluate_into
from posbias.evaluation.sweep import Trials
from posbias.experiments.runs.checking import LONGEST
from posbias.experiments.runs.migrations.chains import with_released_chains
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, cured_subject, one_by_one
from posbias.journal import Journal
from posbias.models.subject import Subject
from posbias.tasks.questions import Split
from posbias.tasks.sources import with_files


@one_by_one
def answer(run: PendingRun) -> Done:
    task = with_files(run.settings.task, run.data)
    subject = cured_subject(run, task)
    return Done(run_hop_sweep(subject, task, run.folder), subject.backend_name)


def run_hop_sweep(subject: Subject, sweep: HopSweep, folder: Path) -> dict[str, JsonValue]:
    """`correct` has a "1" or "0" for each question, by placement. All seeds get the same ones."""
    task = MultiHop.for_subject(sweep, subject)
    scores = evaluate_into(folder, with_released_chains(subject, folder), task)
    samples = Journal(folder / SAMPLES, ["response"]).entries.values()
    return {
        "correct": dict(zip(sweep.placement_names, scores.correct.values(), strict=True)),
        "groups": list(task.groups),
        "ran_out_of_tokens": scores.flags["ran_out_of_tokens"],
        "without_an_answer": sum(not final_answer(sample["response"]) for sample in samples),
        "skipped": dict(task.skipped),
    }


def check_test(settings: Reasoning, data: Path | None) -> None:
    check_hops(settings.task, data, "test")


@cache
def check_hops(sweep: HopSweep, data: Path | None, split: Split) -> None:
    """Whether the questions can be read and fit the model, found without its weights."""
    subject = Subject(sweep)
    trials = Trials(MultiHop.for_subject(with_files(sweep, data), subject), 0, split, subject)
    for trial in nlargest(LONGEST, trials, key=lambda trial: len(trial.prompt)):
        trials.prompt_tokens(trial)

"""Exact match on multi-hop questions, by the placement of their hops."""

from functools import cache
from heapq import nlargest
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pos2distill.r2.prompts import final_answer, is_right
from pos2distill.r2.questions import HopQuestion
from pos2distill.r2.settings import HopSweep, placement_name
from pos2distill.r2.trials import HopTrials
from posbias.errors import InputError
from posbias.experiments.runs.checking import LONGEST
from posbias.experiments.runs.one_by_one import Done, one_by_one
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import cured_subject
from posbias.models.subject import Subject
from posbias.tasks.questions import Split
from posbias.tasks.sources import with_files


@one_by_one
def answer(run: PendingRun) -> Done:
    task = with_files(run.settings.task, run.data)
    subject = cured_subject(run, task)
    return Done(run_hop_sweep(subject, task, run.folder), subject.backend_name)


def run_hop_sweep(subject: Subject, task: HopSweep, folder: Path) -> dict[str, Any]:
    """`correct` has a "1" or "0" for each question, by placement. All seeds get the same ones."""
    trials, placements = HopTrials(subject.named_in(task), folder), task.placements or (None,)
    questions = _questions(trials, task, "test")
    asked = [(question, placement) for question in questions for placement in placements]
    with subject.open_on_demand(chat=trials.encoder.chat) as opened:
        chains = trials.answer(asked, opened)
    marks = "".join(str(int(is_right(asked[chain.index][0], chain.text))) for chain in chains)
    return {
        "correct": {
            placement_name(p): marks[n :: len(placements)] for n, p in enumerate(placements)
        },
        "groups": [question.group for question in questions],
        "ran_out_of_tokens": sum(chain.ran_out for chain in chains),
        "without_an_answer": sum(not final_answer(chain.text) for chain in chains),
        "skipped": dict(trials.skipped),
    }


def check_test(settings: Any, data: Path | None) -> None:
    check_hops(settings.task, data, "test")


@cache
def check_hops(task: HopSweep, data: Path | None, split: Split) -> None:
    """Whether the questions can be read and fit the model, found without its weights."""
    with TemporaryDirectory() as folder:
        trials = HopTrials(with_files(task, data), Path(folder))
        prompts = [trials.prompt(question, None) for question in _questions(trials, task, split)]
    for prompt in nlargest(LONGEST, prompts, key=len):
        trials.encoder.encode(prompt, trials.decoding.max_new_tokens)


def _questions(trials: HopTrials, task: HopSweep, split: Split) -> list[HopQuestion]:
    if not (questions := list(islice(trials.questions(split, seed=0), task.limit))):
        raise InputError(f"{task.data}: none of its questions fits and is in the {split} split")
    return questions

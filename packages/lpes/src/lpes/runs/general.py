"""MMLU and C-Eval through lm-evaluation-harness, at its defaults: no examples, no chat."""

from functools import partial

from lm_eval.api.task import Task
from lm_eval.evaluator import evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from lpes.runs.settings import Benchmark
from lpes.tasks.stand_ins import choice_task
from posbias.console import progress
from posbias.errors import InputError
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, cured_subject, one_by_one
from posbias.journal import Journal

BATCH_SIZE = 8


def load_subjects(settings: Benchmark) -> dict[str, Task]:
    try:
        wanted = choice_task(settings.task) if settings.stand_in else settings.task
        return TaskManager(include_defaults=not settings.stand_in).load(wanted)["tasks"]
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{settings.task}: lm-evaluation-harness cannot load it: {cause}"
        ) from None


@one_by_one
def answer(run: PendingRun) -> Done:
    """A "1" or "0" for each question, subject after subject."""
    settings, cured = run.settings, cured_subject(run, run.settings)
    subjects = load_subjects(settings)

    def marks(name: str) -> str:
        one = {"tasks": {name: subjects[name]}, "groups": {}, "group_map": {}}
        samples = evaluate(harness, one, limit=settings.limit, bootstrap_iters=0)["samples"][name]
        return "".join(str(int(s["acc"])) for s in sorted(samples, key=lambda s: s["doc_id"]))

    journal, correct = Journal(run.folder / "subjects.jsonl"), ""
    with cured.model() as model, progress("subjects", len(subjects)) as count:
        harness = HFLM(model, tokenizer=cured.tokenizer, batch_size=BATCH_SIZE)
        for name in sorted(subjects):
            correct += journal.once(name, partial(marks, name))
            count(1)
    return Done({"correct": correct})

"""The requests and tokens of a comparison on a server: those to expect, and those used."""

from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from posbias.cures.registry import chain_label
from posbias.errors import InputError
from posbias.evaluation.evaluate import SAMPLES
from posbias.evaluation.grading import whole_answers
from posbias.evaluation.sweep import Trials
from posbias.experiments.runs.run import Compute
from posbias.experiments.runs.store import RunStore
from posbias.journal import Journal
from posbias.models.interface import Usage
from posbias.models.metering import stored_usage
from posbias.models.subject import Subject
from posbias.reports.bill import JUDGE, Estimator, Tally, total
from posbias.reports.text_tables import to_columns
from posbias.tasks.questions import Question
from posbias.tasks.task import Task
from position_bias.methods import BASE, Config, Method, declare

KNOWN_QUESTIONS = 500  # of the search split, which is more than a fit asks


class _StandIn:
    """Takes the server's place, and counts the prompts.

    It is right whenever a search question's gold item is in the prompt. So a fit that drops
    items keeps about as many as it would for a real model.
    """

    def __init__(self, questions: Sequence[Question]) -> None:
        self._questions = questions
        self.tally = Tally()

    def __call__(self, prompts: list[str]) -> list[str]:
        for prompt in prompts:
            self.tally.add(prompt)
        return list(map(self._response, prompts))

    def _response(self, prompt: str) -> str:
        answerable = (q for q in self._questions if q.text in prompt and q.gold.text in prompt)
        return next((question.answers[0] for question in answerable), "unknown")


def expected_bill(config: Config, subject: Subject, task: Task, names: Iterable[str]) -> str:
    """Every run is made with a stand-in, so that the calls of any cure and its fit are counted."""
    trials = Trials(task, config.seed, "test", subject)
    may_grow = not task.settings.max_new_tokens
    estimator = Estimator(subject, chat=trials.encoder.chat, may_grow=may_grow)
    searched = task.changed(limit=KNOWN_QUESTIONS).questions_in("search", config.seed)
    stand_in = _StandIn(list(searched))
    methods = declare(config.changed(task=config.task.changed(judge=None, judge_url=None)))
    grid = [["method", "requests", "prompt tokens", "completion tokens"]]
    expected = Usage()
    notes = [JUDGE] if task.settings.judge else []
    with TemporaryDirectory() as scratch:
        store = RunStore(Path(scratch), Compute(stand_in, subject.devices))
        for name in names:
            stand_in.tally = Tally()
            try:
                _rehearse(methods[name], store, stand_in.tally)
            except InputError as error:
                if name == BASE:
                    raise
                notes.append(f"{chain_label(name)} is counted only until it failed: {error}")
            usage = estimator.expected(stand_in.tally, whole_answers(trials))
            expected += usage
            grid.append([methods[name].label, *(f"{count:,}" for _, count in usage)])
    return "\n".join([to_columns(grid), *estimator.lines(expected), *notes])


def _rehearse(method: Method, store: RunStore, tally: Tally) -> None:
    for run in method.runs:
        tally.start_anew()
        with redirect_stderr(StringIO()):  # its progress would pass for that of real work
            store.complete([run])


def used_by(methods: Iterable[Method], store: RunStore) -> Usage | None:
    """With the runs that failed, and those of earlier starts. A shared fit counts once."""
    runs = {run.key: run for method in methods for run in method.runs if run.key_if_known}
    usages = [stored_usage(store.root.parent, key) for key in runs]
    for run in runs.values():
        for path in store.folder(run).rglob(SAMPLES):
            samples = Journal(path, ()).entries.values()
            usages += [Usage(**sample["spent"]) for sample in samples if "spent" in sample]
    return total(usages)

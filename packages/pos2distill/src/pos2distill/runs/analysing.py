"""The analyses as runs of the graph."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from pos2distill.analysis import attention_by_item, divergence_by_token, perplexity
from posbias.console import progress
from posbias.evaluation.grading import grade
from posbias.evaluation.sweep import Trials
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, cured_subject, one_by_one
from posbias.journal import Journal
from posbias.models.loading import load_model
from posbias.tasks.questions import Question
from posbias.tasks.sources import with_files
from posbias.training.objective import Example

T = TypeVar("T")


class _Analysed:
    """The run's model, loaded, with its questions."""

    def __init__(self, run: PendingRun) -> None:
        sweep = with_files(run.settings.task, run.data).changed(limit=run.settings.questions)
        subject, self._journal = cured_subject(run, sweep), Journal(run.folder / "questions.jsonl")
        self.trials, name = Trials(sweep, 0, "test", subject), subject.source
        self.model = load_model(name.model, name.revision, subject.device, name.dtype)
        self.backend = subject.backend_on(self.model, chat=self.trials.encoder.chat)

    def respond(self, question: Question, position: int) -> tuple[list[int], bool]:
        """And whether it is right."""
        trial, decoding = self.trials.trial(question, position), self.trials.decoding
        (done,) = self.backend.generate([trial.prompt], decoding)
        return list(done.ids), grade(trial, done.text, done.ran_out, decoding)["guarded"]

    def each(self, measure: Callable[[Question], T]) -> list[T]:
        questions, found = list(self.trials.questions()), []
        with progress("questions", len(questions)) as count:
            for question in questions:
                found.append(self._journal.once(question.id, partial(measure, question)))
                count(1)
        return found


@one_by_one
def measure_divergence(run: PendingRun) -> Done:
    """On the first question that is right from the first position and wrong from the middle."""
    analysed = _Analysed(run)
    middle, questions = analysed.trials.items // 2 + 1, list(analysed.trials.questions())
    lost = (
        q for q in questions if analysed.respond(q, 1)[1] and not analysed.respond(q, middle)[1]
    )
    question = next(lost, questions[0])
    response, _ = analysed.respond(question, 1)
    found = divergence_by_token(analysed.model, analysed.trials, question, response, middle)
    return Done({**found, "question": question.id, "position": middle})


@one_by_one
def measure_attention(run: PendingRun) -> Done:
    analysed = _Analysed(run)
    positions = analysed.trials.positions
    look = partial(attention_by_item, analysed.model, analysed.trials)
    shares = np.mean(analysed.each(lambda question: [look(question, p) for p in positions]), axis=0)
    return Done(dict(zip(map(str, positions), shares.round(5).tolist(), strict=True)))


@one_by_one
def measure_perplexity(run: PendingRun) -> Done:
    analysed = _Analysed(run)
    trials = analysed.trials

    def measure(question: Question) -> dict[str, list[float]]:
        placed = [trials.trial(question, position + 1) for position in range(trials.items)]
        examples = {
            "SFT label": [
                Example(*trials.encoder.encode_pair(t.prompt, trials.ideal_response(t)))
                for t in placed
            ]
        }
        for name, position in (("sink", 1), ("recent", trials.items)):
            response, _ = analysed.respond(question, position)
            examples[name] = [Example(trials.encoder.encode(t.prompt), response) for t in placed]
        return {
            name: [perplexity(analysed.model, e) for e in row] for name, row in examples.items()
        }

    rows = analysed.each(measure)
    return Done({name: np.round([row[name] for row in rows], 3).tolist() for name in rows[0]})

"""The analyses as runs of the graph."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from pos2distill.analysis import attention_by_item, divergence_by_token, perplexities
from pos2distill.runs.settings import MODEL, with_files
from posbias.backends.loading import load_model
from posbias.backends.one_by_one import one_by_one
from posbias.backends.transformers_backend import TransformersBackend
from posbias.console import progress
from posbias.data.questions import Question
from posbias.experiments.runs import Outcome, Task
from posbias.journal import Journal
from posbias.probe.grading import grade
from posbias.probe.trials import Trials


def diverge_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    return one_by_one(tasks, _diverge)


def look_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    return one_by_one(tasks, _look)


def surprise_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    return one_by_one(tasks, _surprise)


class _Subject:
    def __init__(self, task: Task, device: torch.device) -> None:
        sweep = with_files(task.settings.task, task.data).changed(limit=task.settings.questions)
        if task.needs:
            sweep = sweep.changed(model=str(task.needs[0].folder / MODEL), revision=None)
        self.trials, self._journal = Trials(sweep, seed=0), Journal(task.folder / "questions.jsonl")
        self.model = load_model(sweep.model, sweep.revision, device, sweep.dtype)
        encoder = self.trials.encoder
        self.backend = TransformersBackend(self.model, encoder.tokenizer, chat=encoder.chat)

    def respond(self, question: Question, position: int) -> tuple[str, bool]:
        """And whether it is right. An empty response could not be scored, so it is a newline."""
        trial, decoding = self.trials.trial(question, position), self.trials.decoding
        (done,) = self.backend.generate([trial.prompt], decoding)
        return done.text or "\n", grade(trial, done.text, done.ran_out, decoding)["guarded"]

    def each(self, measure: Any) -> list[Any]:
        questions, found = list(self.trials.questions()), []
        with progress("questions", len(questions)) as count:
            for question in questions:
                found.append(self._journal.once(question.id, partial(measure, question)))
                count(1)
        return found


def _diverge(task: Task, device: torch.device) -> dict[str, Any]:
    """On the first question that is right from the first position and wrong from the middle."""
    subject = _Subject(task, device)
    middle, questions = subject.trials.items // 2 + 1, list(subject.trials.questions())
    lost = (q for q in questions if subject.respond(q, 1)[1] and not subject.respond(q, middle)[1])
    question = next(lost, questions[0])
    response, _ = subject.respond(question, 1)
    found = divergence_by_token(subject.model, subject.trials, question, response, middle)
    return {**found, "question": question.id, "position": middle}


def _look(task: Task, device: torch.device) -> dict[str, Any]:
    subject = _Subject(task, device)
    positions, look = (
        subject.trials.positions,
        partial(attention_by_item, subject.model, subject.trials),
    )
    shares = np.mean(subject.each(lambda question: [look(question, p) for p in positions]), axis=0)
    return dict(zip(map(str, positions), shares.round(5).tolist(), strict=True))


def _surprise(task: Task, device: torch.device) -> dict[str, Any]:
    subject = _Subject(task, device)
    trials = subject.trials

    def measure(question: Question) -> dict[str, list[float]]:
        responses = {
            "sink": subject.respond(question, 1)[0],
            "recent": subject.respond(question, trials.items)[0],
            "SFT label": trials.ideal_response(trials.trial(question, 1)),
        }
        return {n: perplexities(subject.backend, trials, question, r) for n, r in responses.items()}

    rows = subject.each(measure)
    return {name: np.round([row[name] for row in rows], 3).tolist() for name in rows[0]}

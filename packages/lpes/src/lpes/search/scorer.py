"""How well a model answers the search split's questions under one candidate's scales."""

import time
from dataclasses import asdict, dataclass, replace
from math import exp
from typing import NamedTuple

import numpy as np

from lpes.curves import RopeScales
from lpes.search.settings import Strategy
from posbias.evaluation.grading import grade_line
from posbias.evaluation.sweep import Trials
from posbias.models.decoding import Decoding
from posbias.models.interface import Backend
from posbias.models.subject import Rescale, Subject
from posbias.tasks.task import Task, Trial


@dataclass(frozen=True)
class Examples:
    """The questions, each with the answer first, in the middle and last."""

    trials: list[list[Trial]]  # by question, then by position
    responses: list[list[str]]  # the right one of each trial
    weights: tuple[float, ...]  # of the positions; they sum to 1
    chat: bool
    decoding: Decoding
    answer_comes_first: bool  # a right response can only start with the answer
    scoring: str = "papers"

    @property
    def as_asked(self) -> dict[str, object]:
        """Stored keys hash this."""
        trials = [[trial.as_asked for trial in question] for question in self.trials]
        asked = {name: value for name, value in vars(self).items() if name != "scoring"}
        return asked | {"trials": trials, "decoding": asdict(self.decoding)}


def search_examples(subject: Subject, task: Task, strategy: Strategy, seed: int) -> Examples:
    """Refuses a prompt that does not fit the model."""
    items = task.items
    weights: dict[int, float] = {}
    for position, weight in zip((1, items // 2 + 1, items), strategy.weights, strict=True):
        if weight:
            weights[position] = weights.get(position, 0) + weight / sum(strategy.weights)

    task = task.changed(limit=strategy.examples, positions=tuple(weights))
    trials = Trials(task, seed, "search", subject)
    trials.check()
    questions = [
        [replace(trial, parts=subject.rewrite(trial.parts)) for trial in question]
        for question in trials.by_question()
    ]
    return Examples(
        trials=questions,
        responses=[list(map(trials.ideal_response, question)) for question in questions],
        weights=tuple(weights.values()),
        chat=trials.encoder.chat,
        decoding=trials.decoding,
        answer_comes_first=trials.in_quotes,
        scoring=task.settings.scoring,
    )


class Request(NamedTuple):
    rope_scales: RopeScales
    questions: tuple[int, ...]


class Scored(NamedTuple):
    request: Request
    by_question: list[float]  # from 0 to 1, weighted over the positions
    seconds: float


class CandidateScorer:
    def __init__(self, backend: Backend, rescale: Rescale, examples: Examples, mode: str) -> None:
        self._backend, self._rescale, self._examples = backend, rescale, examples
        self._mark = self._chances if mode == "fast" else self._matches

    def __call__(self, request: Request) -> Scored:
        started, weights = time.monotonic(), self._examples.weights
        with self._rescale(request.rope_scales):
            marks = np.reshape(self._mark(request.questions), (-1, len(weights)))
        return Scored(request, (marks @ weights).tolist(), time.monotonic() - started)

    def _matches(self, questions: tuple[int, ...]) -> list[float]:
        """The paper's fitness: accuracy with the answer first, in the middle and last."""
        trials = [trial for n in questions for trial in self._examples.trials[n]]
        decoding = self._examples.decoding
        completions = self._backend.generate((trial.prompt for trial in trials), decoding)
        ordered = sorted(completions, key=lambda completion: completion.index)
        scoring = self._examples.scoring
        return [
            float(grade_line(trials[c.index], c, decoding, scoring)["correct"]) for c in ordered
        ]

    def _chances(self, questions: tuple[int, ...]) -> list[float]:
        """The right response's probability, which is less noisy than right or wrong.

        A model that is free to begin with other words seldom begins with the answer, and a few
        short answers would decide all. Then the probability is taken per token.
        """
        examples = self._examples
        rows = ((examples.trials[n], examples.responses[n]) for n in questions)
        pairs = ((t.prompt, response) for row in rows for t, response in zip(*row, strict=True))
        return [
            exp(found.log_probability / (1 if examples.answer_comes_first else found.tokens))
            for found in self._backend.score(pairs)
        ]

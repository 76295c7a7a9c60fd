"""How well a model answers the search's questions under one candidate's scales."""

import time
from math import exp, isnan
from typing import NamedTuple

import numpy as np

from lpes.curves import RopeScales
from lpes.search.examples import Examples
from posbias.errors import InputError
from posbias.evaluation.grading import grade
from posbias.models.interface import Backend
from posbias.models.subject import Rescale


class Request(NamedTuple):
    scales: RopeScales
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
        with self._rescale(request.scales):
            marks = np.reshape(self._mark(request.questions), (-1, len(weights)))
        return Scored(request, (marks @ weights).tolist(), time.monotonic() - started)

    def _matches(self, questions: tuple[int, ...]) -> list[float]:
        """The paper's fitness: accuracy with the answer first, in the middle and last."""
        trials = [trial for n in questions for trial in self._examples.trials[n]]
        decoding = self._examples.decoding
        completions = self._backend.generate((trial.prompt for trial in trials), decoding)
        ordered = sorted(completions, key=lambda completion: completion.index)
        return [
            float(grade(trials[c.index], c.text, c.ran_out, decoding)["correct"]) for c in ordered
        ]

    def _chances(self, questions: tuple[int, ...]) -> list[float]:
        """The right response's probability, which is less noisy than right or wrong.

        A model that is free to begin with other words seldom begins with the answer, and a few
        short answers would decide all. Then the probability is taken per token.
        """
        examples = self._examples
        rows = ((examples.trials[n], examples.responses[n]) for n in questions)
        pairs = ((t.prompt, response) for row in rows for t, response in zip(*row, strict=True))
        chances = [
            exp(found.log_probability / (1 if examples.answer_comes_first else found.tokens))
            for found in self._backend.score(pairs)
        ]
        if any(map(isnan, chances)):
            raise InputError("the model gave NaN; try float32 or bfloat16")
        return chances

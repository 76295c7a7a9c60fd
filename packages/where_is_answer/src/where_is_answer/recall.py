"""Scores question by question, and their marks by the sentence that holds the answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NotRequired, TypedDict

import numpy as np

from posbias.evaluation.intervals import PERCENT
from posbias.evaluation.marks import Marks

Metric = Literal["exact_match", "f1", "log_likelihood", "binding", "identification"]
METRICS: tuple[Metric, ...] = ("exact_match", "f1", "log_likelihood")
BINDING_METRICS: tuple[Metric, ...] = ("binding", "identification")
LIMITS = {
    **dict.fromkeys(("exact_match", "f1", "identification"), PERCENT),
    **dict.fromkeys(("log_likelihood", "binding"), None),
}
OTHER_TITLES = 4  # against which binding sets a document's own
POOLED_FROM = 6  # on Wiki2023+, the last group holds this sentence and all later ones


class Recall(TypedDict):
    """Small enough to publish, and enough to judge again."""

    positions: list[int]  # of each question's sentence, from 1, before any swap
    exact_match: list[int]  # 0 or 100
    f1: list[float]
    log_likelihood: list[float]  # of the first right answer, in nats

    # `binding.py` defines these. A question has None if it cannot be asked under another title.
    about: NotRequired[list[int]]  # numbers the questions' documents
    binding: NotRequired[list[float | None]]  # in nats
    identification: NotRequired[list[int | None]]  # 0 or 100


def at_sentences(
    marks: Marks, positions: np.ndarray, only: Sequence[int] = (), about: Sequence[int] = ()
) -> Marks:
    """Each question's mark at the position of its sentence. `only` keeps some positions.

    With `about`, there is one mark for each document instead: the mean of its questions that are
    kept and have a score. They are not independent, so an interval must count them once.
    """
    kept = np.array(only) if only else np.unique(positions)
    if not about:
        values = np.where(positions == kept[:, None], marks.values, np.nan)
        return replace(marks, values=values, positions=tuple(kept.tolist()))
    counts = np.isin(positions, kept) & ~np.isnan(marks.values[0, 0])
    _, documents = np.unique(np.array(about)[counts], return_inverse=True)
    sums = [[np.bincount(documents, scores[0, counts])] for scores in marks.values]
    return replace(marks, values=np.array(sums) / np.bincount(documents))


def position_name(position: int, pooled_from: int | None) -> str:
    return f"{position}+" if position == pooled_from else str(position)

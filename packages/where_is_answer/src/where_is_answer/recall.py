"""Scores question by question, and their means by the sentence that holds the answer."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from posbias.evaluation.intervals import PERCENT, Estimate, over_groups, proportion

Metric = Literal["exact_match", "f1", "log_likelihood", "binding", "identification"]
METRICS: tuple[Metric, ...] = ("exact_match", "f1", "log_likelihood")
BINDING_METRICS: tuple[Metric, ...] = ("binding", "identification")
LIMITS = {
    **dict.fromkeys(("exact_match", "f1", "identification"), PERCENT),
    **dict.fromkeys(("log_likelihood", "binding"), None),
}
OTHER_TITLES = 4  # against which binding sets a document's own
POOLED_FROM = 6  # on Wiki2023+, the last group holds this sentence and all later ones


class Recall(BaseModel):
    """Small enough to publish, and enough to judge again."""

    positions: list[int]  # of each question's sentence, from 1, before any swap
    exact_match: list[int]  # 0 or 100
    f1: list[float]
    log_likelihood: list[float]  # of the first right answer, in nats

    def groups(self, metric: Metric, pooled_from: int | None = None) -> dict[int, np.ndarray]:
        positions = np.minimum(self.positions, pooled_from or max(self.positions))
        scores = np.array(getattr(self, metric), float)
        return {int(p): scores[positions == p] for p in np.unique(positions)}


class Binding(BaseModel):
    """Whether a model knows which document an answer belongs to. `binding.py` defines it.

    A question has None if it cannot be asked under another title.
    """

    about: list[int]  # numbers the questions' documents
    binding: list[float | None]  # in nats
    identification: list[int | None]  # 0 or 100


def by_document(scores: np.ndarray, about: Sequence[int]) -> np.ndarray:
    """[..., question] to [..., document]: the mean of each document that has a score but NaN.

    The questions about one document are not independent, so intervals are over these means.
    """
    is_scored = ~np.isnan(scores.reshape(-1, len(about))[0])
    documents = np.array(about)[is_scored]
    is_about = documents[:, None] == np.unique(documents)  # [question, document]
    return scores[..., is_scored] @ is_about / is_about.sum(axis=0)


def mean_of(groups: Sequence[np.ndarray], metric: str) -> Estimate:
    """Unweighted over the groups of positions, as the Avg of Tables 1 and 2 is."""
    if metric == "exact_match" and len(groups) == 1:
        return proportion(groups[0].sum() / 100, len(groups[0]))
    return over_groups(groups, [1 / len(groups)] * len(groups), [LIMITS[metric]] * len(groups))


def position_name(position: int, pooled_from: int | None) -> str:
    return f"{position}+" if position == pooled_from else str(position)

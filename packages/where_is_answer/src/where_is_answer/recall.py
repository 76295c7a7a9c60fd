"""Scores question by question, and their means by the sentence that holds the answer."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from posbias.evaluation.intervals import PERCENT, Estimate, over_groups, proportion

Metric = Literal["exact_match", "f1", "log_likelihood"]
METRICS: tuple[Metric, ...] = ("exact_match", "f1", "log_likelihood")
LIMITS = {"exact_match": PERCENT, "f1": PERCENT, "log_likelihood": None}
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


def mean_of(groups: Sequence[np.ndarray], metric: str) -> Estimate:
    """Unweighted over the groups of positions, as the Avg of Tables 1 and 2 is."""
    if metric == "exact_match" and len(groups) == 1:
        return proportion(groups[0].sum() / 100, len(groups[0]))
    return over_groups(groups, [1 / len(groups)] * len(groups), [LIMITS[metric]] * len(groups))


def position_name(position: int, pooled_from: int | None) -> str:
    return f"{position}+" if position == pooled_from else str(position)

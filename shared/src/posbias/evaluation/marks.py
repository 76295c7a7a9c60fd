"""Scores by seed, position and question, and the one way to set two of them against each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel

from posbias.evaluation.intervals import (
    PERCENT,
    Estimate,
    Limits,
    over_groups,
    over_seeds,
    proportion,
    within,
)

# A weighted sum over positions: [position, question] to [question]. `itemgetter(0)` is one.
Reading = Callable[[np.ndarray], np.ndarray]
Positions = list[int] | slice  # by index


def mean(scores: np.ndarray) -> np.ndarray:
    return scores.mean(axis=0)


def mean_of(positions: Positions) -> Reading:
    return lambda scores: mean(scores[positions])


def gap(higher: Positions, lower: Positions) -> Reading:
    """The mean of some positions less that of others."""
    return lambda scores: mean(scores[higher]) - mean(scores[lower])


class Seeded(Protocol):
    """A run's record."""

    seed: int
    result: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Marks:
    # [seed, position, question], in percent. NaN where a question is not asked at a position.
    values: np.ndarray
    positions: tuple[Any, ...] = (1,)
    seeds: tuple[int, ...] = (0,)
    ids: np.ndarray | None = None  # [seed, question]; without them, questions pair by index
    limits: Limits | None = PERCENT  # None: the values are no percentages, and have no limits

    @classmethod
    def of(cls, result: BaseModel | Mapping[str, Any], measure: str = "correct") -> "Marks":
        """Of `Scores`, or of a result that has a "1" or "0" a question for each position."""
        fields = dict(result)
        rows = {int(p) if str(p).isdecimal() else p: row for p, row in fields[measure].items()}
        positions = sorted(rows) if all(isinstance(p, int) for p in rows) else list(rows)
        values = 100.0 * np.array([[list(map(int, rows[p])) for p in positions]])
        ids = np.array([fields["ids"]], str) if fields.get("ids") else None
        return cls(values, tuple(positions), ids=ids)

    @classmethod
    def of_records(cls, records: Sequence[Seeded], measure: str = "correct") -> "Marks":
        """One record a seed."""
        each = [cls.of(record.result, measure) for record in records]
        ids = [marks.ids for marks in each if marks.ids is not None]
        return cls(
            np.concatenate([marks.values for marks in each]),
            each[0].positions,
            tuple(record.seed for record in records),
            np.concatenate(ids) if len(ids) == len(each) else None,
        )

    @property
    def questions(self) -> int:
        return self.values.shape[2]

    def curve(self) -> dict[Any, Estimate]:
        """Percent right by position. A question counts once, however many seeds ask it."""
        rows = (row[~np.isnan(row)] for row in self.values.mean(axis=0))
        return {
            position: proportion(row.sum() / 100, len(row))
            for position, row in zip(self.positions, rows, strict=True)
        }

    def rows(self, **labels: object) -> list[dict[str, object]]:
        """The curve for a CSV file. `labels` are its first columns."""
        return [
            {**labels, "position": position, "n": self.questions}
            | {"accuracy": value, "low": low, "high": high}
            for position, (value, low, high) in self.curve().items()
        ]

    def by_seed(self, reading: Reading = mean) -> np.ndarray:
        return reading(np.nanmean(self.values, axis=2).T)

    def groups(self, reading: Reading = mean) -> list[tuple[np.ndarray, Limits | None]]:
        """One score a question, with its limits, for each set of questions asked at the same
        positions. The groups' means add up to the reading."""
        scores = self.values.mean(axis=0)
        weights = reading(np.eye(len(self.positions)))
        asked = ~np.isnan(scores)
        read = reading(np.nan_to_num(scores))
        found = []
        left = np.ones(self.questions, bool)
        while left.any():
            pattern = asked[:, left.argmax()]
            alike = (pattern[:, None] == asked).all(axis=0)
            left &= ~alike
            if weights[pattern].any():
                ends = np.outer(weights[pattern], self.limits or (0, 0))
                limits = self.limits and (ends.min(axis=1).sum(), ends.max(axis=1).sum())
                found.append((read[alike], limits))
        return found

    def estimate(self, reading: Reading = mean) -> Estimate:
        """The interval holds that over questions and, with several seeds, that over seeds."""
        scores, limits = zip(*self.groups(reading), strict=True)
        estimate = over_groups(scores, [1.0] * len(scores), limits)
        estimate = estimate.covering(over_seeds(self.by_seed(reading)))
        least, most = np.sum(limits, axis=0) if self.limits else (-np.inf, np.inf)
        return within(estimate, least, most)  # few seeds overshoot

    def __sub__(self, other: "Marks") -> "Marks":
        a, b = paired(self, other)
        limits = a.limits and b.limits and (a.limits[0] - b.limits[1], a.limits[1] - b.limits[0])
        seeds = max(a.seeds, b.seeds, key=len)
        return Marks(a.values - b.values, a.positions, seeds, a.ids, limits)


def contrast(a: Marks, b: Marks, reading: Reading = mean) -> Estimate:
    """`a` − `b`, question by question. `.among(n)` corrects it for being one of n contrasts."""
    return (a - b).estimate(reading)


def spread_contrast(a: Marks, b: Marks) -> Estimate:
    """How much more `a` varies over positions than `b`, in points of standard deviation.

    σa − σb = (σa² − σb²) / (σa + σb). The variances are estimated without what noise adds to
    them, so that the noisier of two flat models does not pass for the less even one.
    """
    a, b = paired(a, b)
    deviations = [marks.values.mean(axis=2).std(axis=1).mean() for marks in (a, b)]
    if a.questions < 3:
        return Estimate(float(deviations[0] - deviations[1]))
    scale = max(sum(deviations), 1.0)
    first, second = (Marks(_variance_shares(m.values) / scale, seeds=m.seeds) for m in (a, b))
    difference = first - second
    reach = max(100.0, np.abs(difference.values).max())
    return replace(difference, limits=(-reach, reach)).estimate()


def _variance_shares(values: np.ndarray) -> np.ndarray:
    """[seed, 1, question]: jackknife pseudo-values, whose mean is the variance over positions.

    That is the mean product of two different questions' centred scores, which noise leaves alone.
    """
    centred = values - values.mean(axis=1, keepdims=True)
    n = values.shape[2]
    with_others = (centred * (centred.sum(axis=2, keepdims=True) - centred)).mean(axis=1)
    total = with_others.sum(axis=1, keepdims=True)
    shares = total / (n - 1) - (total - 2 * with_others) / (n - 2)
    return (shares - shares.mean(axis=1, keepdims=True).clip(max=0))[:, None]  # none is below zero


def paired(a: Marks, b: Marks) -> tuple[Marks, Marks]:
    """With the seeds that both have, and their questions in one order.

    A side with one seed, such as a base model, stands against every seed of the other.
    """
    if len(a.seeds) > 1 and len(b.seeds) > 1:
        seeds = sorted({*a.seeds} & {*b.seeds})
        a, b = _of_seeds(a, seeds), _of_seeds(b, seeds)
    same = a.seeds and a.positions == b.positions and a.questions == b.questions
    if same and a.ids is not None and b.ids is not None:
        a, b = _by_id(a, a.ids), _by_id(b, b.ids)
        same = bool(np.all(a.ids == b.ids))
    if not same:
        raise ValueError("paired marks must share their positions, their questions and a seed")
    return a, b


def _of_seeds(marks: Marks, seeds: Sequence[int]) -> Marks:
    kept = [marks.seeds.index(seed) for seed in seeds]
    ids = None if marks.ids is None else marks.ids[kept]
    return replace(marks, values=marks.values[kept], seeds=tuple(seeds), ids=ids)


def _by_id(marks: Marks, ids: np.ndarray) -> Marks:
    order = ids.argsort(axis=1, kind="stable")
    values = np.take_along_axis(marks.values, order[:, None], axis=2)
    return replace(marks, values=values, ids=np.take_along_axis(ids, order, axis=1))

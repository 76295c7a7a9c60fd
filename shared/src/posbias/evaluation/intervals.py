"""95% intervals. A contrast passes exactly when its interval excludes zero.

No interval is drawn at random, and none has zero width. docs/verdicts.md explains them.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import exp, inf, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RISK = 0.05
# Of scores with no known limits, fewer say too little about how far the next one may lie.
FEWEST_QUESTIONS = 20

Limits = tuple[float, float]  # the least and the most that one question can score
PERCENT: Limits = (0.0, 100.0)


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # None: too little data for an interval
    high: float | None = None

    @property
    def above_zero(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def below_zero(self) -> bool:
        return self.high is not None and self.high < 0

    def among(self, contrasts: int) -> "Estimate":
        """With the interval that shares the risk of 5% among so many contrasts (Bonferroni)."""
        return self._rebuilt(self.value, lambda risk: self._ends(risk / contrasts))

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        value = float(rising(self.value))
        return self._rebuilt(value, lambda risk: [rising(end) for end in self._ends(risk)])

    def covering(self, other: "Estimate") -> "Estimate":
        """This value, with an interval that holds both intervals."""
        if other.low is None:
            return self
        known = [estimate for estimate in (self, other) if estimate.low is not None]
        return _Computed.of(self.value, lambda risk: [e for k in known for e in k._ends(risk)])

    def _rebuilt(self, value: float, ends: Callable[[float], Sequence[float]]) -> "Estimate":
        return Estimate(value) if self.low is None else _Computed.of(value, ends)

    def _ends(self, risk: float) -> Sequence[float]:
        """An interval given as plain numbers is taken to be a normal one."""
        ends = [end for end in (self.low, self.high) if end is not None]
        growth = normal_quantile(risk) / normal_quantile(RISK) - 1
        return [end + growth * (end - self.value) for end in ends]


class _Computed(Estimate):
    """Keeps the way to its interval, so that it can be had at another risk."""

    @classmethod
    def of(cls, value: float, ends: Callable[[float], Sequence[float]]) -> Estimate:
        ends = cache(ends)
        found = ends(RISK)
        estimate = cls(float(value), float(min(found)), float(max(found)))
        vars(estimate)["_ends"] = ends
        return estimate

    def __reduce__(self) -> tuple[type, tuple[float | None, ...]]:
        return Estimate, tuple(self)

    def __repr__(self) -> str:
        return repr(Estimate(*self))


def within(estimate: Estimate, least: float, most: float) -> Estimate:
    """With its interval cut to the possible range. Sampling can put the value itself beyond."""
    least = min(least, estimate.value)
    most = max(most, estimate.value)
    return estimate.mapped(lambda end: min(max(end, least), most))


def proportion(right: float, total: int) -> Estimate:
    """Percent right, with Wilson's interval."""
    z = normal_quantile(RISK)
    share = right / total
    centre = (right + z**2 / 2) / (total + z**2)
    half = z * (total * share * (1 - share) + z**2 / 4) ** 0.5 / (total + z**2)
    return Estimate(100 * share, max(0.0, 100 * (centre - half)), min(100.0, 100 * (centre + half)))


def over_questions(scores: ArrayLike, limits: Limits | None = None) -> Estimate:
    """The mean of one score, or one paired difference, a question.

    Gaffke's interval: each end adds one question with the most adverse score, and is a quantile
    of the mean under uniform Dirichlet weights. For right or wrong answers that is the interval
    of Clopper and Pearson, and for pairs of them McNemar's exact test.
    """
    return over_groups([scores], [1.0], [limits])


def over_groups(
    groups: Sequence[ArrayLike],
    weights: Sequence[float],
    limits: Sequence[Limits | None] | None = None,
) -> Estimate:
    """A weighted sum of the means of groups of different questions, each with its own limits."""
    scores = [np.asarray(group, float) for group in groups]
    limits = limits or [None] * len(scores)
    value = float(sum(w * group.mean() for group, w in zip(scores, weights, strict=True)))
    # Each question's pull on the sum, so that all groups make one sample with a mean of zero.
    pulls = []
    extremes = []
    questions = sum(map(len, scores))
    for group, weight, known in zip(scores, weights, limits, strict=True):
        if not np.isfinite(value) or (known is None and len(group) < FEWEST_QUESTIONS):
            return Estimate(value)
        share = weight * questions / len(group)
        pulls.append(share * (group - group.mean()))
        extremes += [share * (end - group.mean()) for end in known or _guessed_limits(group)]
    pull = np.concatenate(pulls)
    least = min(extremes)
    most = max(extremes)
    if least == most:
        return Estimate(value)
    estimate = _Computed.of(
        value, lambda risk: (value - _reach(-pull, -least, risk), value + _reach(pull, most, risk))
    )
    return within(estimate, *_range_of_sum(weights, limits))


def _range_of_sum(weights: Sequence[float], limits: Sequence[Limits | None]) -> Limits:
    """Of a weighted sum of means. A group with no limits leaves it open."""
    if None in limits:
        return -inf, inf
    ends = np.array(weights)[:, None] * np.array(limits)  # [group, 2]
    return float(ends.min(axis=1).sum()), float(ends.max(axis=1).sum())


def over_seeds(scores: ArrayLike, step: float = 0.0) -> Estimate:
    """The mean of one score a seed, with Student's interval.

    Seeds are taken to vary by at least `step`, which is what one test item changes. Without it,
    equal scores give no interval.
    """
    from scipy.special import stdtrit

    values = np.asarray(scores, float)
    mean = float(values.mean())
    seeds = len(values)
    are_equal = np.allclose(values, mean, rtol=1e-12, atol=1e-12)
    if seeds < 2 or not np.isfinite(mean) or (are_equal and not step):
        return Estimate(mean)
    error = max(values.std(ddof=1), step) / seeds**0.5
    return _Computed.of(mean, lambda r: mean + error * stdtrit(seeds - 1, [r / 2, 1 - r / 2]))


def _guessed_limits(scores: np.ndarray) -> Limits:
    """As far from the median, on either side, as any score lies."""
    median = float(np.median(scores))
    reach = float(np.abs(scores - median).max())
    return median - reach, median + reach


def _reach(pulls: np.ndarray, most: float, risk: float) -> float:
    """The upper quantile of the Dirichlet-weighted mean of `pulls` and `most`.

    By the saddlepoint approximation r* = w + ln(u / w) / w, which holds far into the tails.
    """
    from scipy.optimize import brentq

    scores, counts = np.unique(np.append(pulls, most), return_counts=True)
    below = scores[-1] - scores
    n = counts.sum()
    if most <= 0 or not below.any():
        return 0.0
    z = normal_quantile(risk)

    def weights(log_offset: float) -> np.ndarray:
        tilted = 1 / (below / below.max() + exp(log_offset))
        return n * tilted / (counts @ tilted)

    def excess(log_offset: float) -> float:
        tilted = weights(log_offset)
        w = sqrt(2 * counts @ (tilted - 1 - np.log(tilted)))  # each term is positive: no cancelling
        u = sqrt(counts @ (tilted - 1) ** 2)
        return w + log(u / w) / w - z

    # The weights run from all on the highest score to nearly even.
    return max(
        0.0, counts @ (weights(brentq(excess, -60, log(16 * n) / 2, xtol=1e-8)) * scores) / n
    )


def normal_quantile(risk: float) -> float:
    return NormalDist().inv_cdf(1 - risk / 2)

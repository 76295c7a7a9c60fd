"""95% intervals. They are seeded, so the same scores always give the same interval."""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 10_000
# With fewer, a resampled mean takes so few values that its percentiles are far too narrow.
FEWEST_QUESTIONS = 20


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # None: too little data for an interval
    high: float | None = None

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        low, high = (end if end is None else float(rising(end)) for end in (self.low, self.high))
        return Estimate(float(rising(self.value)), low, high)


def proportion(right: float, total: int) -> Estimate:
    """Percent right, with Wilson's interval."""
    z, share = NormalDist().inv_cdf(0.975), right / total
    centre = (right + z**2 / 2) / (total + z**2)
    half = z * (total * share * (1 - share) + z**2 / 4) ** 0.5 / (total + z**2)
    return Estimate(100 * share, max(0.0, 100 * (centre - half)), min(100.0, 100 * (centre + half)))


def paired_bootstrap(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The mean of `first` − `second`, which hold one score per question, in the same order."""
    if np.shape(first) != np.shape(second):
        raise ValueError("paired scores must have the same shape")
    return over_questions(np.subtract(first, second, dtype=float))


def over_questions(scores: ArrayLike) -> Estimate:
    """The mean of one score per question, with a bootstrap over whole questions."""
    values = np.asarray(scores, float)
    if len(values) < FEWEST_QUESTIONS:
        return Estimate(float(values.mean()))
    return Estimate(float(values.mean()), *_bootstrap(values))


def over_groups(groups: Sequence[ArrayLike], weights: Sequence[float]) -> Estimate:
    """A weighted sum of the groups' means, with a bootstrap over the questions of each."""
    terms = [weight * np.asarray(g, float) for g, weight in zip(groups, weights, strict=True)]
    value = float(sum(term.mean() for term in terms))
    if min(map(len, terms)) < FEWEST_QUESTIONS:
        return Estimate(value)
    random = np.random.default_rng(0)
    sums = np.sum([_resampled_means(term, random) for term in terms], axis=0)
    return Estimate(value, *map(float, np.quantile(sums, [0.025, 0.975])))


def over_seeds(scores: ArrayLike) -> Estimate:
    """The mean of one score per seed.

    A bootstrap over three seeds never leaves their range, and covers only 75%. So it is widened
    to Student's interval wherever that is wider.
    """
    from scipy.special import stdtrit

    values = np.asarray(scores, float)
    mean, seeds = float(values.mean()), len(values)
    if seeds < 2:
        return Estimate(mean)
    low, high = _bootstrap(values)
    half = float(stdtrit(seeds - 1, 0.975) * values.std(ddof=1) / seeds**0.5)
    return Estimate(mean, min(low, mean - half), max(high, mean + half))


def sign_flip_p(differences: np.ndarray) -> float:
    """How often chance gives a sum this far from 0, of one paired difference a question."""
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    positive = np.random.default_rng(0).binomial(counts, 0.5, (RESAMPLES, len(counts)))
    sums = (2 * positive - counts) @ sizes
    return float((1 + np.sum(np.abs(sums) >= abs(differences.sum()) - 1e-6)) / (1 + RESAMPLES))


def _bootstrap(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(_resampled_means(values, np.random.default_rng(0)), [0.025, 0.975])
    return float(low), float(high)


def _resampled_means(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    # Scores take few distinct values, so drawing how often each occurs needs little memory.
    distinct, counts = np.unique(values, return_counts=True)
    return random.multinomial(len(values), counts / len(values), RESAMPLES) @ distinct / len(values)

"""A numerical check: measurements between bounds that were worked out beforehand."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Point:
    series: str
    x: int
    smallest: float  # over all the networks and query tokens
    largest: float
    lower: float | None
    upper: float | None

    @property
    def inside(self) -> bool:
        above = self.lower is None or self.smallest >= self.lower
        return above and (self.upper is None or self.largest <= self.upper)


def point(
    series: str, x: int, measured: ArrayLike, lower: float | None = None, upper: float | None = None
) -> Point:
    lower, upper = (None if bound is None else float(bound) for bound in (lower, upper))
    return Point(series, x, float(np.min(measured)), float(np.max(measured)), lower, upper)


@dataclass(frozen=True, kw_only=True)
class Check:
    """`points(False)` meets the assumptions. `points(True)` breaks one, and must fall outside."""

    name: str
    title: str
    control: str
    points: Callable[[bool], Iterable[Point]]
    x_label: str
    y_label: str
    logarithmic: bool = True

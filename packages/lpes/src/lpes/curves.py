"""From control points in the (layer, scale) plane to a scale for every layer."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb

import numpy as np
from numpy.typing import ArrayLike

from lpes.search.settings import Curve

RopeScales = tuple[float, ...]
ControlPoints = Sequence[tuple[int, float]]  # layers from 0 and rising; the last is the top layer

DIGITS = 4


def scales_through(points: ControlPoints, curve: Curve) -> RopeScales:
    """The paper's curve: s(l) = y(t) where x(t) = l. Layers below the first point keep 1."""
    x, y = np.array(points, float).T
    layers = np.arange(x[0], x[-1] + 1)
    if curve == "bezier":
        values = _bezier(y, _solve(tuple(x)))
    elif curve == "linear":
        values = np.interp(layers, x, y)
    else:
        values = y[np.searchsorted(x, layers, side="right") - 1]
    return (1.0,) * int(x[0]) + rounded(values)


def rounded(values: ArrayLike) -> RopeScales:
    return tuple(np.asarray(values).round(DIGITS).tolist())


def curvature(rope_scales: Sequence[float]) -> float:
    """The root mean square of the second differences over layers."""
    return float(np.sqrt(np.mean(np.diff(rope_scales, 2) ** 2))) if len(rope_scales) > 2 else 0.0


def stretched(rope_scales: RopeScales, plain_layers: int, layers: int) -> RopeScales:
    """For a model of another depth: each scaled layer takes the scale at its relative depth."""
    old = rope_scales[plain_layers:]
    places = np.linspace(0, len(old) - 1, layers - plain_layers)
    return (1.0,) * plain_layers + rounded(np.interp(places, range(len(old)), old))


def _bezier(coordinates: np.ndarray, t: np.ndarray) -> np.ndarray:
    """A coordinate of the Bézier curve: B(t) = Σ_k binom(n, k) t^k (1 − t)^(n − k) P_k."""
    n = len(coordinates) - 1
    return np.sum(
        [comb(n, k) * t**k * (1 - t) ** (n - k) * c for k, c in enumerate(coordinates)], 0
    )


@lru_cache(maxsize=1024)
def _solve(x: tuple[float, ...]) -> np.ndarray:
    """For each layer the t with x(t) = layer, by bisection. Rising points make x(t) rise."""
    layers = np.arange(x[0], x[-1] + 1)
    low, high = np.zeros_like(layers), np.ones_like(layers)
    for _ in range(40):
        middle = (low + high) / 2
        below = _bezier(np.array(x), middle) < layers
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2

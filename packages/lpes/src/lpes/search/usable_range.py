"""How far a model's layers can be scaled at all.

The paper's 1.0 to 2.5 wrecks small models, and some gain from scales below 1. So one scale for
all layers is moved up, and then down, until the model keeps less than half of its fitness.
"""

from collections.abc import Callable
from typing import NamedTuple

UPWARD = (1.05, 1.1, 1.2, 1.35, 1.5, 2.0, 2.5)
DOWNWARD = (0.95, 0.9, 0.8, 0.65, 0.5)


class UsableRange(NamedTuple):
    low: float
    high: float
    best: float


def usable_range(fitness: Callable[[float], float]) -> UsableRange:
    """The first scale that fails is still inside, since a few layers bear more than all do."""
    tried = {1.0: fitness(1.0)}
    for ladder in (UPWARD, DOWNWARD):
        for scale in ladder:
            tried[scale] = fitness(scale)
            if tried[scale] < tried[1.0] / 2:
                break
    return UsableRange(min(tried), max(tried), max(tried, key=tried.__getitem__))

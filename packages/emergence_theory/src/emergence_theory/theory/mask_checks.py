"""Theorems 4.1 to 4.3: where the rollout goes under each mask, and how fast.

Below, t counts layers. With scores within ± s and n tokens in sight, every allowed attention
weight is at least ε = 1 / (1 + (n − 1) e^(2s)). The theorems' C is then 1.
"""

from collections.abc import Iterator
from functools import partial
from math import ceil, exp

import numpy as np

from emergence_theory.masks import Mask, make_mask
from emergence_theory.theory.bounded import bounded_maps
from emergence_theory.theory.check import Check, Point, point
from emergence_theory.theory.rollout import rollout

TOKENS, BOUND, WINDOW, PREFIX, LAYERS = 8, 0.25, 4, 3, 30


def _epsilon(in_sight: int) -> float:
    return 1 / (1 + (in_sight - 1) * exp(2 * BOUND))


def _cut_in_two(mask: Mask) -> Mask:
    half = np.arange(len(mask)) < len(mask) // 2
    return mask & (half[:, None] == half)


def _causal(broken: bool) -> Iterator[Point]:
    """Theorem 4.1: P(t)[i, j] ≤ (1 − (j − 1) ε)^t for 1 < j ≤ i."""
    bound = 100 * BOUND if broken else BOUND
    mass = rollout(bounded_maps(make_mask("causal", TOKENS), LAYERS, bound=bound, tied=broken))
    for j in range(2, TOKENS + 1):
        for t in range(1, LAYERS + 1):
            limit = (1 - (j - 1) * _epsilon(TOKENS)) ** t
            yield point(f"token {j}", t, mass[:, t - 1, j - 1 :, j - 1], upper=limit)


def _window(broken: bool) -> Iterator[Point]:
    """Theorem 4.2: P(t)[i, j] ≤ (1 − (j − 1) ε^r)^(t / 2r), with r = ⌈(N − 1) / (w − 1)⌉."""
    mask = make_mask(f"window:{WINDOW}", TOKENS)
    mass = rollout(bounded_maps(_cut_in_two(mask) if broken else mask, LAYERS, bound=BOUND))
    reach = ceil((TOKENS - 1) / (WINDOW - 1))
    for j in range(2, TOKENS + 1):
        for t in range(reach, LAYERS + 1):  # before that, the first token is out of reach
            limit = (1 - (j - 1) * _epsilon(WINDOW) ** reach) ** (t / (2 * reach))
            yield point(f"token {j}", t, mass[:, t - 1, j - 1 :, j - 1], upper=limit)


def _prefix(broken: bool) -> Iterator[Point]:
    """Theorem 4.3: a prefix token keeps at least κ, and P(t)[i, j] ≤ (1 − (j − K) ε)^t after it."""
    mask = make_mask("causal" if broken else f"prefix:{PREFIX}", TOKENS)
    mass, epsilon = rollout(bounded_maps(mask, LAYERS, bound=BOUND)), _epsilon(TOKENS)
    for t in range(1, LAYERS + 1):
        # Every row of A(0) gives each prefix token at least ε, so κ = ε.
        yield point("prefix tokens", t, mass[:, t - 1, PREFIX:, :PREFIX], lower=epsilon)
        for j in range(PREFIX + 1, TOKENS + 1):
            limit = (1 - (j - PREFIX) * epsilon) ** t
            yield point(f"token {j}", t, mass[:, t - 1, j - 1 :, j - 1], upper=limit)


def _convergence(broken: bool) -> Iterator[Point]:
    """No faster than the graph allows, and no slower than under the next narrower window."""
    tokens, layers = 17, 80
    slowest = layers
    for window in (2, 3, 5, 9, 17):
        mask = make_mask(f"window:{window}", tokens)
        maps = bounded_maps(_cut_in_two(mask) if broken else mask, layers, bound=BOUND)
        needed = 1 + (rollout(maps)[:, :, -1, 0] < 0.99).sum(axis=1)
        yield point("17 tokens", window, needed, ceil((tokens - 1) / (window - 1)), slowest)
        slowest = min(slowest, needed.min())


_rollout = partial(Check, x_label="layers", y_label="share in the rollout")

MASK_CHECKS = (
    _rollout(
        name="theorem_4_1",
        title="Under a causal mask, all but the first token fade geometrically",
        control="scores 100 times the bound",
        points=_causal,
    ),
    _rollout(
        name="theorem_4_2",
        title="A sliding window has the same limit",
        control="a mask with no center node",
        points=_window,
    ),
    Check(
        name="theorem_4_2_rate",
        title="A narrower window converges more slowly",
        control="a mask with no center node",
        points=_convergence,
        x_label="window",
        y_label="layers until token 1 holds 99%",
        logarithmic=False,
    ),
    _rollout(
        name="theorem_4_3",
        title="Under a prefix mask, the prefix takes all and each of its tokens keeps a share",
        control="a causal prefix",
        points=_prefix,
    ),
)

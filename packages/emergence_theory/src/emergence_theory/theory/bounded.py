"""Random attention-only networks that meet the theory's assumptions by construction.

Both functions give attention maps [NETWORKS, layers, tokens, tokens]. Tokens start inside the
unit ball, and mixing and orthogonal value matrices keep them there.
"""

import numpy as np
from scipy.special import softmax

from emergence_theory.encodings import score_bias
from emergence_theory.masks import Mask, make_mask

NETWORKS = 16
WIDTH = 8


def bounded_maps(
    mask: Mask, layers: int, *, bound: float, decay: float = 0.0, tied: bool = False
) -> np.ndarray:
    """Every score lies within ± `bound`. If `tied`, a token's query is its own key."""
    random, bias, maps = np.random.default_rng(0), score_bias(mask, decay), []
    x = _on_sphere(random, len(mask), WIDTH)
    for _ in range(layers):
        query, key, value = (_orthogonal(random, WIDTH) for _ in range(3))
        keys = x @ (query if tied else key)
        maps.append(softmax(bound * (x @ query) @ keys.mT + bias, axis=-1))
        x = maps[-1] @ x @ value
    return np.stack(maps, axis=1)


def rope_maps(
    tokens: int,
    layers: int,
    *,
    theta: float,
    cone: float,
    gain: float,
    faster_pairs: int = 0,
    faster_gain: float = 0.0,
) -> np.ndarray:
    """Causal attention under RoPE, with each pair of dimensions as one complex number.

    On the slowest pair a query and a key are at most `cone` radians apart before they turn, and
    the product of their norms lies between `gain` · cos²(cone / 2) and `gain`. The faster pairs
    point anywhere, and together add at most ± `faster_gain` to a score.
    """
    random, maps = np.random.default_rng(0), []
    bias = score_bias(make_mask("causal", tokens))
    slow = np.exp(1j * random.uniform(-cone / 2, cone / 2, (NETWORKS, tokens, 1)))
    fast = _on_sphere(random, tokens, 2 * faster_pairs).view(complex)
    x = np.concatenate([gain**0.5 * slow, faster_gain**0.5 * fast], axis=-1)
    turn = np.exp(1j * theta * np.outer(np.arange(tokens), 4.0 ** np.arange(1 + faster_pairs)))
    for _ in range(layers):
        offsets = np.exp(2j * np.pi * random.random((NETWORKS, 1, 1 + faster_pairs)))
        offsets[..., 0] = 1
        scores = (x * turn) @ (x * turn * offsets).conj().mT
        maps.append(softmax(scores.real + bias, axis=-1))
        x = maps[-1] @ x
    return np.stack(maps, axis=1)


def _on_sphere(random: np.random.Generator, tokens: int, width: int) -> np.ndarray:
    x = random.normal(size=(NETWORKS, tokens, width))
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def _orthogonal(random: np.random.Generator, width: int) -> np.ndarray:
    return np.linalg.qr(random.normal(size=(NETWORKS, width, width)))[0]

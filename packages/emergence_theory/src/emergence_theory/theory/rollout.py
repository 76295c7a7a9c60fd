"""How much each token's state owes to each input token after several layers of attention."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from emergence_theory.encodings import BASE, DECAY, frequencies, score_bias
from emergence_theory.masks import as_mask
from emergence_theory.network.setup import Encoding
from posbias.errors import InputError, unknown

ENCODINGS = get_args(Encoding)


def rollout(maps: ArrayLike, *, residual: float = 0.0) -> np.ndarray:
    """P(t) = A(t) ··· A(0) for every t, which Theorems 4.1 to 4.7 are about.

    `maps` and the result are [..., layers, tokens, tokens].
    `residual` is the share of a layer's output that skips attention, so that A becomes
    residual · I + (1 − residual) · A. The paper's theory has none.
    """
    layers = _with_skip(np.asarray(maps, float), residual)
    for t in range(1, layers.shape[-3]):
        layers[..., t, :, :] = layers[..., t, :, :] @ layers[..., t - 1, :, :]
    return layers


def predict(
    mask: ArrayLike,
    *,
    depth: int,
    encoding: str = "none",
    residual: float = 0.0,
    decay: float = DECAY,
    base: float = BASE,
    head_size: int = 64,
    strength: float = 4.0,
) -> np.ndarray:
    """Each token's share in the last token's final state, if attention ignores the content.

    Under `rope`, queries and keys are taken to agree before they turn, with equal weight on all
    pairs. A score is then `strength` · mean cos(distance · θ). Sinusoids have that same inner
    product. `strength` is a guess about a trained model, and not part of the theory.
    """
    allowed = as_mask(mask)
    if encoding not in ENCODINGS:
        raise InputError(unknown("encoding", encoding, ENCODINGS))
    if depth < 1 or head_size < 2 or head_size % 2:
        raise InputError("the depth must be positive, and the head size positive and even")
    if not (np.isfinite([decay, base, strength]).all() and base > 0):
        raise InputError("the decay, base and strength must be finite, and the base positive")

    scores = score_bias(allowed, decay * (encoding == "decay"))
    if encoding in ("rope", "sinusoidal"):
        tokens = np.arange(len(allowed))
        by_distance = np.cos(np.outer(tokens, frequencies(head_size, base))).mean(axis=1)
        scores += strength * by_distance[np.abs(tokens[:, None] - tokens)]
    attention = _with_skip(softmax(scores, axis=1), residual)
    shares = attention[-1]
    for _ in range(depth - 1):
        shares = shares @ attention
    return shares


def _with_skip(attention: np.ndarray, residual: float) -> np.ndarray:
    if not 0 <= residual <= 1:
        raise InputError(f"the residual's share must be from 0 to 1, and not {residual}")
    return residual * np.eye(attention.shape[-1]) + (1 - residual) * attention

"""Single-head attention layers and a ReLU read-out, computed with as few products as possible.

A layer is h ← r·h + A h V with A = softmax(h Q (h K)ᵀ / 8 + bias), and r = 1 with residuals.
`plain.py` computes that as it is written. Three rearrangements leave the function and its
gradients as they are:

- Without RoPE, Q and K merge into one matrix.
- Without residuals, every layer's input is (rollout of the As) · tokens · (product of the Vs).
  Only the two outer factors are carried along, and no gradient flows through the tokens.
- Only the query's row of the last layer is read. So the layer before it needs its attention
  matrix, but never its outputs.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as pinned

from emergence_theory.encodings import DECAY, score_bias, sinusoids
from emergence_theory.masks import make_mask
from emergence_theory.network.kernels import (
    product,
    project,
    rotate,
    rotate_last,
    similarities,
    small_product,
)
from emergence_theory.network.setup import LABELS, TOKENS, WIDTH, Setup, Shape

SCORE_SCALE = WIDTH**-0.5


class Layer(NamedTuple):
    query: Array  # each [WIDTH, WIDTH], applied from the right
    key: Array
    value: Array


class Weights(NamedTuple):
    layers: list[Layer]
    readout: list[tuple[Array, Array]]  # matrix and bias


class Positions(NamedTuple):
    """The mask, and the encodings that are mere additions."""

    bias: Array  # [TOKENS, TOKENS], added to the scores
    offsets: Array  # [TOKENS, WIDTH], added to the input


def make_positions(setup: Setup) -> Positions:
    bias = score_bias(make_mask(setup.mask, TOKENS), DECAY * (setup.encoding == "decay"))
    offsets = sinusoids(TOKENS, WIDTH) * (setup.encoding == "sinusoidal")
    return Positions(jnp.asarray(bias), jnp.asarray(offsets))


def initial_weights(depth: int, random: np.random.Generator) -> Weights:
    def uniform(*shape: int) -> Array:  # PyTorch's default for a linear layer
        return jnp.asarray(random.uniform(-1, 1, shape) * WIDTH**-0.5)

    layers = [Layer(*(uniform(WIDTH, WIDTH) for _ in range(3))) for _ in range(depth)]
    return Weights(layers, [(uniform(WIDTH, n), uniform(n)) for n in (WIDTH, WIDTH, WIDTH, LABELS)])


def logits(weights: Weights, tokens: Array, positions: Positions, shape: Shape) -> Array:
    """[batch, TOKENS, WIDTH] → [batch, LABELS]"""
    h, (*below, top) = pinned(tokens + positions.offsets), weights.layers
    bias, rope = positions.bias, shape.rope
    if not below:
        x = _mix(_attention(h, top, bias, rope)[:, -1], h) @ top.value + shape.residual * h[:, -1]
    elif shape.residual:
        for layer in below[:-1]:
            h = pinned(h + project(product(_attention(h, layer, bias, rope), h), layer.value))
        x = _last_token(h, _attention(h, below[-1], bias, rope), below[-1].value, top, bias, shape)
    else:
        x = _last_token(h, *_rollout(h, below, bias, rope), top, bias, shape)

    for matrix, bias in weights.readout[:-1]:
        x = jax.nn.relu(x @ matrix + bias)
    matrix, bias = weights.readout[-1]
    return x @ matrix + bias


def attention_maps(weights: Weights, tokens: Array, positions: Positions, shape: Shape) -> Array:
    """Every layer in full: [batch, depth, TOKENS, TOKENS]."""
    h, maps = tokens + positions.offsets, []
    for layer in weights.layers:
        maps.append(_attention(h, layer, positions.bias, shape.rope))
        h = shape.residual * h + maps[-1] @ h @ layer.value
    return jnp.stack(maps, axis=1)


def _scores(h: Array, layer: Layer, rope: bool) -> Array:
    query = layer.query * SCORE_SCALE
    if rope:
        return similarities(rotate(project(h, query)), rotate(project(h, layer.key)))
    return similarities(project(h, query @ layer.key.T), h)


def _attention(h: Array, layer: Layer, bias: Array, rope: bool) -> Array:
    return jax.nn.softmax(_scores(h, layer, rope) + bias)


def _rollout(h: Array, layers: list[Layer], bias: Array, rope: bool) -> tuple[Array, Array]:
    """P and V such that `layers`, without residuals, turn h into P · h · V."""
    rollout, value = _attention(h, layers[0], bias, rope), layers[0].value
    rollout = rollout.transpose(1, 2, 0)  # [TOKENS, TOKENS, batch]
    for layer in layers[1:]:
        layer = Layer(*(value @ matrix for matrix in layer))
        if rope:
            mixed = product(rollout.transpose(2, 0, 1), h)
            scores = _scores(mixed, layer, rope).transpose(1, 2, 0)
        else:  # P (h Q Kᵀ hᵀ) Pᵀ
            scores = small_product(rollout, _scores(h, layer, rope).transpose(1, 2, 0))
            scores = small_product(scores, rollout.swapaxes(0, 1))
        attention = jax.nn.softmax(scores + bias[..., None], axis=1)
        rollout, value = small_product(attention, rollout), layer.value
    return rollout.transpose(2, 0, 1), value


def _last_token(
    h: Array, attention: Array, value: Array, top: Layer, bias: Array, shape: Shape
) -> Array:
    """Its state after the top layer, whose input z = r·h + attention·h·value is never formed."""

    def mix_z(row: Array) -> Array:  # row · z
        mixed = _mix(_mix(row, attention), h) @ value
        return mixed + _mix(row, h) if shape.residual else mixed

    last = _mix(attention[:, -1], h) @ value
    if shape.residual:
        last += h[:, -1]
    query = last @ top.query

    if shape.rope:  # each key turns by its own angle, so the keys are needed
        keys = project(product(attention, h), value @ top.key)
        if shape.residual:
            keys += project(h, top.key)
        scores = _match(rotate(keys), rotate_last(query))
    else:  # z · probe
        probe = query @ top.key.T
        scores = _match(attention, _match(h, probe @ value.T))
        if shape.residual:
            scores += _match(h, probe)

    out = mix_z(jax.nn.softmax(scores * SCORE_SCALE + bias[-1])) @ top.value
    return out + last if shape.residual else out


def _mix(row: Array, matrix: Array) -> Array:
    return jnp.einsum("bn,bnd->bd", row, matrix)


def _match(matrix: Array, column: Array) -> Array:
    return jnp.einsum("bnd,bd->bn", matrix, column)

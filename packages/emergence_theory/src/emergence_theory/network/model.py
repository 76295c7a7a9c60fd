"""Single-head attention layers and a ReLU read-out, computed with as few products as possible.

A layer is h ← r·h + A h V with A = softmax(h Q (h K)ᵀ / 8 + bias), and r = 1 with residuals.
Three rearrangements leave the function and its gradients as they are:

- Without RoPE, Q and K merge into one matrix.
- Without residuals, V is not applied to the tokens but carried into the next layer's weights.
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
from emergence_theory.network.kernels import product, project, rotate, rotate_last, similarities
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
    h, layers = pinned(tokens + positions.offsets), list(weights.layers)
    while len(layers) > 2:
        layer = layers.pop(0)
        mixed = product(_attention(h, layer, positions.bias, shape.rope), h)
        if shape.residual:
            h = pinned(h + project(mixed, layer.value))
        else:
            h, layers[0] = mixed, Layer(*(layer.value @ matrix for matrix in layers[0]))

    if len(layers) == 2:
        x = _query_after_two_layers(h, layers[0], layers[1], positions.bias, shape)
    else:
        row = _attention(h, layers[0], positions.bias, shape.rope)[:, -1]
        x = _mix(row, h) @ layers[0].value + shape.residual * h[:, -1]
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


def _attention(h: Array, layer: Layer, bias: Array, rope: bool) -> Array:
    query = layer.query * SCORE_SCALE
    if rope:
        scores = similarities(rotate(project(h, query)), rotate(project(h, layer.key)))
    else:
        scores = similarities(project(h, query @ layer.key.T), h)
    return jax.nn.softmax(scores + bias)


def _query_after_two_layers(h: Array, lower: Layer, top: Layer, bias: Array, shape: Shape) -> Array:
    """The last token's state. The states in between, z = r·h + A h V, are never formed."""
    attention = _attention(h, lower, bias, shape.rope)

    def mix_z(row: Array) -> Array:  # row · z
        mixed = _mix(_mix(row, attention), h) @ lower.value
        return mixed + _mix(row, h) if shape.residual else mixed

    last = _mix(attention[:, -1], h) @ lower.value
    if shape.residual:
        last += h[:, -1]
    query = last @ top.query

    if shape.rope:  # each key turns by its own angle, so the keys are needed
        keys = project(product(attention, h), lower.value @ top.key)
        if shape.residual:
            keys += project(h, top.key)
        scores = _match(rotate(keys), rotate_last(query))
    else:  # z · probe
        probe = query @ top.key.T
        scores = _match(attention, _match(h, probe @ lower.value.T))
        if shape.residual:
            scores += _match(h, probe)

    out = mix_z(jax.nn.softmax(scores * SCORE_SCALE + bias[-1])) @ top.value
    return out + last if shape.residual else out


def _mix(row: Array, matrix: Array) -> Array:
    return jnp.einsum("bn,bnd->bd", row, matrix)


def _match(matrix: Array, column: Array) -> Array:
    return jnp.einsum("bnd,bd->bn", matrix, column)

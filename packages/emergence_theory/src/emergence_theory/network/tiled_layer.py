"""One attention layer as two Pallas kernels, forward and backward.

A tile of 64 rows holds three sequences, which a block-diagonal bias keeps apart. A kernel takes
one tile through the whole layer, so that nothing in between passes through the GPU's memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import pallas as pl

from emergence_theory.network.setup import WIDTH
from emergence_theory.network.split_floats import Split, split

ROWS = 64

# A layer's matrices. Without RoPE there is no KEY, and QUERY holds Q Kᵀ.
VALUE, QUERY, KEY = range(3)
_ALL = slice(None)
_HALVES = (slice(0, WIDTH // 2), slice(WIDTH // 2, WIDTH))  # RoPE's real and imaginary parts


class Tile(NamedTuple):
    """The positions, which are alike in all tiles."""

    bias: Array  # [ROWS, ROWS]
    rope: tuple[Array, Array] | None  # cos and sin, each [ROWS, WIDTH / 2]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def tiled_layer(residual: bool, h: Array, matrices: Array, tile: Tile) -> Array:
    """`h` is [tiles, ROWS, WIDTH]. The scores are not scaled, so the query matrix must be."""
    return _on_each_tile(partial(_forward, residual), [h], [split(matrices), tile], [h.shape])[0]


def _gradient(residual: bool, saved: tuple[Array, Array, Tile], g: Array) -> tuple[Any, ...]:
    h, matrices, tile = saved
    kernel, shapes = partial(_backward, residual), [h.shape, (len(h), *matrices.shape)]
    d_h, by_tile = _on_each_tile(kernel, [h, g], [split(matrices), tile], shapes)
    return d_h, by_tile.sum(axis=0), None


tiled_layer.defvjp(lambda residual, *given: (tiled_layer(residual, *given), given), _gradient)


def _on_each_tile(
    kernel: Callable[..., None], tiled: list[Array], whole: list[Any], shapes: list[tuple[int, ...]]
) -> Sequence[Array]:
    """The arrays in `tiled`, and the outputs of these `shapes`, have the tile as first axis."""
    from jax.experimental.pallas.triton import CompilerParams

    def one_tile(shape: tuple[int, ...]) -> pl.BlockSpec:
        return pl.BlockSpec((None, *shape[1:]), lambda n: (n, *[0] * len(shape[1:])))

    return pl.pallas_call(
        kernel,
        out_shape=[jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes],
        grid=(len(tiled[0]),),
        in_specs=[
            *(one_tile(a.shape) for a in tiled),
            *jax.tree.map(lambda _: pl.BlockSpec(), whole),
        ],
        out_specs=[one_tile(shape) for shape in shapes],
        compiler_params=CompilerParams(num_warps=4, num_stages=1),
        interpret=jax.default_backend() == "cpu",
    )(*tiled, *whole)


# The kernels get references to memory in place of arrays: x[...] loads, and x[...] = y stores.


def _forward(residual: bool, states: Any, matrices: Split, tile: Tile, out: Any) -> None:
    h = split(states[...])
    attention = split(_attend(h, matrices, tile)[2])
    mixed = attention.times(split(h.times(matrices.part(VALUE))))
    out[...] = mixed + states[...] if residual else mixed


def _backward(
    residual: bool, states: Any, d_out: Any, matrices: Split, tile: Tile, d_in: Any, d_matrices: Any
) -> None:
    """Attention is computed again, and not stored. This order spills the fewest registers."""

    def unproject(d: Split, matrix: int, columns: slice, d_h: Array) -> Array:
        d_matrices[matrix, :, columns] = h.T.times(d)
        return d.times(matrices.part(matrix, _ALL, columns).T, plus=d_h)

    h = split(states[...])
    queries, keys, attention = _attend(h, matrices, tile)
    g = split(d_out[...])
    d_matrices[VALUE] = split(split(attention).times(h)).T.times(g)
    d_mixed = split(g.times(matrices.part(VALUE).T))
    d_h = split(attention).T.times(d_mixed)
    d_attention = d_mixed.times(h.T)
    d_attention -= (attention * d_attention).sum(axis=1, keepdims=True)
    d_scores = split(attention * d_attention)

    if tile.rope:
        for matrix, d, others in ((QUERY, d_scores, keys), (KEY, d_scores.T, queries)):
            turned_back = _turn([d.times(other) for other in others], tile.rope, -1)
            for half, d_half in zip(_HALVES, turned_back, strict=True):
                d_h = unproject(d_half, matrix, half, d_h)
    else:
        d_h = d_scores.T.times(queries[0], plus=d_h)
        d_h = unproject(split(d_scores.times(h)), QUERY, _ALL, d_h)
    d_in[...] = d_h + d_out[...] if residual else d_h


def _attend(h: Split, matrices: Split, tile: Tile) -> tuple[list[Split], list[Split], Array]:
    """Queries and keys, whole or as RoPE's two halves, and the attention matrix."""
    if tile.rope:
        queries, keys = (
            _turn([h.times(matrices.part(matrix, _ALL, half)) for half in _HALVES], tile.rope, 1)
            for matrix in (QUERY, KEY)
        )
    else:
        queries, keys = [split(h.times(matrices.part(QUERY)))], [h]
    scores = tile.bias[...]
    for query, key in zip(queries, keys, strict=True):
        scores = query.times(key.T, plus=scores)
    weights = jnp.exp(scores - scores.max(axis=1, keepdims=True))
    return queries, keys, weights * (1 / weights.sum(axis=1, keepdims=True))


def _turn(halves: list[Array], rope: tuple[Array, Array], direction: int) -> list[Split]:
    (real, imaginary), cos, sin = halves, rope[0][...], direction * rope[1][...]
    return [split(real * cos - imaginary * sin), split(real * sin + imaginary * cos)]

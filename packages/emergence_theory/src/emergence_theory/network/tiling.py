"""The layers on a GPU, where products of 17 rows would leave the tensor cores idle."""

from collections.abc import Sequence
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emergence_theory.network.kernels import COS, SIN
from emergence_theory.network.setup import SCORE_SCALE, TOKENS, WIDTH, Setup, Shape
from emergence_theory.network.tiled_layer import ROWS, Tile, tiled_layer

SEQUENCES = ROWS // TOKENS  # in a tile
_SEQUENCE, _TOKEN = np.divmod(np.arange(ROWS), TOKENS)  # of each row; the last 13 are padding


def shape_on_device(setup: Setup) -> Shape:
    """Tiled on Hopper (H100, H200), the one kind of GPU on which the kernels have been tried."""
    hopper = getattr(jax.devices()[0], "compute_capability", None) == "9.0"
    # JAX has announced the end of this backend.
    tiled = hopper and find_spec("jax.experimental.pallas.triton") is not None
    return setup.shape._replace(tiled=tiled)


def last_token_by_tiles(
    h: Array, layers: Sequence[Sequence[Array]], bias: Array, shape: Shape
) -> Array:
    """[batch, TOKENS, WIDTH] → [batch, WIDTH], through each layer's query, key and value."""
    query, key, value = (jnp.stack(matrices) for matrices in zip(*layers, strict=True))
    query *= SCORE_SCALE
    by_layer = jnp.stack([value, query, key] if shape.rope else [value, query @ key.mT], axis=1)
    tile = Tile(
        bias=jnp.where(_SEQUENCE[:, None] == _SEQUENCE, bias[_TOKEN][:, _TOKEN], -jnp.inf),
        rope=(jnp.asarray(COS[_TOKEN]), jnp.asarray(SIN[_TOKEN])) if shape.rope else None,
    )
    batch, used = len(h), SEQUENCES * TOKENS
    h = jnp.pad(h, ((0, -batch % SEQUENCES), (0, 0), (0, 0))).reshape(-1, used, WIDTH)
    h = jnp.pad(h, ((0, 0), (0, ROWS - used), (0, 0)))
    for matrices in by_layer:
        h = tiled_layer(shape.residual, h, matrices, tile)
    return jax.lax.slice_in_dim(h, TOKENS - 1, used, TOKENS, axis=1).reshape(-1, WIDTH)[:batch]

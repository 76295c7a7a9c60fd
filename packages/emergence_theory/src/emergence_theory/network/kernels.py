"""Products and rotations with gradients spelt out in the forms that XLA runs fast on a CPU.

Left to itself, XLA turns aᵀ·g into a product with a transposed left side, which only its slow
fallback handles, and it recomputes elementwise work inside each transposition. Barriers pin
the plain forms. The arithmetic is unchanged.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.lax import optimization_barrier as pinned

from emergence_theory.encodings import frequencies
from emergence_theory.network.setup import TOKENS, WIDTH

_ANGLES = np.outer(np.arange(TOKENS), frequencies(WIDTH))  # [TOKENS, WIDTH / 2]
_COS, _SIN = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)


def compiler_options() -> dict[str, str | bool]:
    """On a CPU: keep each product a kernel of its own, and the barriers in place until fusion."""
    if jax.default_backend() != "cpu":
        return {}
    return {
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_disable_hlo_passes": "cse_barrier_expander",
    }


@jax.custom_vjp
def product(a: Array, b: Array) -> Array:
    """a · b"""
    return pinned(a @ b)


def _product_gradient(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    a, b = saved
    return pinned(pinned(g) @ b.mT), pinned(pinned(a.mT) @ pinned(g))


product.defvjp(lambda a, b: (product(a, b), (a, b)), _product_gradient)


@jax.custom_vjp
def similarities(a: Array, b: Array) -> Array:
    """a · bᵀ"""
    return pinned(a @ b.mT)


def _similarities_gradient(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    a, b = saved
    return pinned(pinned(g) @ b), pinned(pinned(pinned(g).mT) @ a)


similarities.defvjp(lambda a, b: (similarities(a, b), (a, b)), _similarities_gradient)


@jax.custom_vjp
def small_product(a: Array, b: Array) -> Array:
    """a · b for many small matrices with the batch last, where it fills the vector registers."""
    a, b = _batch_last(a), _batch_last(b)
    return _batch_last(sum((a[:, n, None] * b[n] for n in range(1, len(b))), a[:, 0, None] * b[0]))


def _batch_last(a: Array) -> Array:
    """In memory too: XLA would otherwise undo a transposition by choosing another layout."""
    return pinned(with_layout_constraint(a, Layout(tuple(range(a.ndim)))))


def _small_product_gradient(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    a, b = saved
    return small_product(g, b.swapaxes(0, 1)), small_product(a.swapaxes(0, 1), g)


small_product.defvjp(lambda a, b: (small_product(a, b), (a, b)), _small_product_gradient)


def project(tokens: Array, matrix: Array) -> Array:
    """[batch, TOKENS, WIDTH] · [WIDTH, WIDTH], as one tall product."""
    return product(tokens.reshape(-1, WIDTH), matrix).reshape(tokens.shape)


def _turn(x: Array, cos: np.ndarray, sin: np.ndarray) -> Array:
    # Dimension d pairs with d + WIDTH / 2. Pairing neighbours instead only renames the columns
    # of the query and key matrices.
    real, imaginary = x[..., : WIDTH // 2], x[..., WIDTH // 2 :]
    return jnp.concatenate([real * cos - imaginary * sin, real * sin + imaginary * cos], axis=-1)


@jax.custom_vjp
def rotate(tokens: Array) -> Array:
    """RoPE on [batch, TOKENS, WIDTH]."""
    return _turn(tokens, _COS, _SIN)


rotate.defvjp(lambda x: (rotate(x), None), lambda _, g: (_turn(g, _COS, -_SIN),))


def rotate_last(token: Array) -> Array:
    """RoPE on the query token alone, [batch, WIDTH]."""
    return _turn(token, _COS[-1], _SIN[-1])

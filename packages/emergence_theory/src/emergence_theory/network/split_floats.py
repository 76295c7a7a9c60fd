"""Matrix products for tensor cores, which do not multiply in float32.

Each factor is the sum of two bfloat16 parts, which keep 16 bits of its 24. Sums are in float32.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array


class Split(NamedTuple):
    high: Array
    low: Array

    @property
    def T(self) -> "Split":
        return Split(self.high.T, self.low.T)

    def part(self, *index: Any) -> "Split":
        return Split(self.high[index], self.low[index])

    def times(self, other: "Split", plus: Array | None = None) -> Array:
        """The product of the two low parts is too small to count."""
        total = _dot(self.low, other.high) if plus is None else plus + _dot(self.low, other.high)
        return total + _dot(self.high, other.low) + _dot(self.high, other.high)


def split(x: Array) -> Split:
    # Rounded as an integer. A conversion there and back is slow, and XLA may drop it.
    high = ((x.view(jnp.int32) + 0x8000) & -0x10000).view(jnp.float32)
    return Split(high.astype(jnp.bfloat16), (x - high).astype(jnp.bfloat16))


def _dot(a: Array, b: Array) -> Array:
    return jnp.dot(a, b, precision="default", preferred_element_type=jnp.float32)

"""torch's switch between its two libraries for float32 products on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

# This allows oneDNN to round, and so sends the products there. Without AMX it never does round.
ALLOW_BFLOAT16 = "bf16"
USE_MKL = "ieee"


@contextmanager
def float32_products(precision: str) -> Iterator[None]:
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    usual = products.fp32_precision
    products.fp32_precision = precision
    try:
        yield
    finally:
        products.fp32_precision = usual

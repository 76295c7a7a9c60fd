"""How a model computes on this CPU. Every sweep, search and training goes through `computing_on`.

torch hands float32 products to MKL, and so does its fused attention in any precision. On AMD, MKL
leaves AVX-512 unused, and torch's other library, oneDNN, is more than twice as fast. The choice
follows from what the CPU has and not from a timing, so that one machine always rounds alike.
"""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from posbias.console import say
from posbias.models.blocked_attention import attend_in_blocks, blocks_for

# This allows oneDNN to round, and so sends the products there. Without AMX it never does round.
ALLOW_BFLOAT16 = "bf16"
USE_MKL = "ieee"

# The parameters of `mallopt`.
TRIM_THRESHOLD = -1
MMAP_THRESHOLD = -3
MMAP_MAX = -4

KEEP_ALL = {MMAP_MAX: 0, TRIM_THRESHOLD: -1}
# The old values cannot be read. These are where glibc's own settle once large blocks are freed.
USUAL = {MMAP_MAX: 65536, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20}

# oneDNN and torch each keep 1,024 kernels, one for each shape, and real texts have ever new shapes.
# Their small blocks then split up the freed memory, so that a training grows by gigabytes and
# slows down. Both libraries read these once, at their first product.
KEPT_KERNELS = 64
for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(variable, str(KEPT_KERNELS))


def computing_on(device: torch.device) -> AbstractContextManager[None]:
    """For a stretch of passes, forward and backward. No model is touched, and no weight copied."""
    return _SWITCH if device.type == "cpu" else nullcontext()


def computing_dtype(dtype: str, device: torch.device | None, weights: Callable[[], int]) -> str:
    """A CPU without bfloat16 emulates it slowly, so it takes float32 if its memory allows."""
    if dtype != "bfloat16" or not device or device.type != "cpu" or has_bfloat16():
        return dtype
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if 4 * weights() > memory / 2:
        return dtype
    say("This CPU has no bfloat16, so the model computes in float32, which is faster here")
    return "float32"


def has_bfloat16() -> bool:
    found = torch.cpu.get_capabilities()
    return any(found.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


@cache
def prefers_onednn() -> bool:
    found = torch.cpu.get_capabilities()
    is_amd = str(found.get("cpu_name")).startswith("AMD")
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    if not (is_amd and has_both and found.get("avx512_bw")) or found.get("amx_bf16"):
        return False
    return _onednn_keeps_float32()


def _onednn_keeps_float32() -> bool:
    """It may round when it is allowed to, and does so with AMX. Sums of these are exact."""
    finer_than_bfloat16 = torch.full((128, 128), 1 + 2**-12, dtype=torch.float32, device="cpu")
    with torch.autocast("cpu", enabled=False), _float32_products(ALLOW_BFLOAT16):
        product = finer_than_bfloat16 @ torch.ones_like(finer_than_bfloat16)
    return product.equal(128 * finer_than_bfloat16)


class _Switch:
    """The settings are the whole process's, so they last from the first entry to the last exit."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(_reusing_freed_memory())
                if prefers_onednn():
                    self._undo.enter_context(_float32_products(ALLOW_BFLOAT16))
                    self._undo.enter_context(in_place_of_sdpa())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_SWITCH = _Switch()


@contextmanager
def _float32_products(precision: str) -> Iterator[None]:
    """torch's switch between its two libraries."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    usual = products.fp32_precision
    products.fp32_precision = precision
    try:
        yield
    finally:
        products.fp32_precision = usual


@contextmanager
def in_place_of_sdpa() -> Iterator[None]:
    """Models keep the name "sdpa", by which they choose their masks. Another's override stays."""
    if ALL_ATTENTION_FUNCTIONS["sdpa"] is not sdpa_attention_forward:
        yield
        return
    ALL_ATTENTION_FUNCTIONS["sdpa"] = attend
    try:
        yield
    finally:
        del ALL_ATTENTION_FUNCTIONS["sdpa"]


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    **options: Any,
) -> tuple[Tensor, None]:
    blocks = blocks_for(module, query, key, attention_mask, options)
    if blocks is None:
        with _float32_products(USE_MKL):  # its many small products cost more in oneDNN
            return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    return attend_in_blocks(query, key, value, blocks, options.get("scaling")), None


@contextmanager
def _reusing_freed_memory() -> Iterator[None]:
    """Keep freed memory for the next tensor, as torch does on a GPU.

    glibc hands each large block back to the system, which must then clear its pages again. In a
    training on a virtual machine, that took as long as all the arithmetic.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, value in KEEP_ALL.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in USUAL.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)

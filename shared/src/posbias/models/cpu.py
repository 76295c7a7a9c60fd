"""How a model computes on this CPU. Every sweep, search and training goes through `computing_on`.

torch hands float32 products to MKL, and so does its fused attention in any precision. On AMD, MKL
leaves AVX-512 unused, and torch's other library, oneDNN, is more than twice as fast. The choice
follows from what the CPU has and not from a timing, so that one machine always rounds alike.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from threading import Lock

import torch

from posbias.console import say
from posbias.models.blocked_attention import in_place_of_sdpa
from posbias.models.host_memory import reusing_freed_memory
from posbias.models.onednn import ALLOW_BFLOAT16, float32_products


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
    with torch.autocast("cpu", enabled=False), float32_products(ALLOW_BFLOAT16):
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
                self._undo.enter_context(reusing_freed_memory())
                if prefers_onednn():
                    self._undo.enter_context(float32_products(ALLOW_BFLOAT16))
                    self._undo.enter_context(in_place_of_sdpa())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_SWITCH = _Switch()


def computing_on(device: torch.device) -> AbstractContextManager[None]:
    """For a stretch of passes, forward and backward. No model is touched, and no weight copied."""
    return _SWITCH if device.type == "cpu" else nullcontext()

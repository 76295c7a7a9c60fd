"""Keeping freed memory for the next tensor, as torch does on a GPU.

glibc hands each large block back to the system, which must then clear its pages again. In a
training on a virtual machine, that took as long as all the arithmetic.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameters of `mallopt`.
TRIM_THRESHOLD = -1
MMAP_THRESHOLD = -3
MMAP_MAX = -4

KEEP_ALL = {MMAP_MAX: 0, TRIM_THRESHOLD: -1}
# The old values cannot be read. These are where glibc's own settle once large blocks are freed.
USUAL = {MMAP_MAX: 65536, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20}


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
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

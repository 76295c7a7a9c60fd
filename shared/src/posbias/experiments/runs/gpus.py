"""This machine's GPUs, and lending distinct ones to jobs. Nothing here claims a device."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from getpass import getuser
from itertools import takewhile
from pathlib import Path
from tempfile import gettempdir

from filelock import FileLock, Timeout

from posbias.errors import InputError

VISIBLE = "CUDA_VISIBLE_DEVICES"


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Numbers where we choose, since vLLM reads them."""
    if (given := os.environ.get(VISIBLE)) is not None:
        names = (name.strip() for name in given.split(","))
        # CUDA ignores all from the first invalid entry on.
        return list(takewhile(lambda n: n.isdecimal() or n.startswith(("GPU-", "MIG-")), names))
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    except (OSError, subprocess.CalledProcessError):
        return []


@contextmanager
def own_gpus(count: int) -> Iterator[None]:
    """Wait for GPUs that none of this user's other jobs holds, and hide the rest.

    Call it before CUDA starts. The system frees the locks after a kill.
    """
    gpus = visible_gpus()
    folder = Path(gettempdir(), f"posbias-gpus-{getuser()}")
    if count > len(gpus):
        raise InputError(f"this job needs {count} GPUs, and {len(gpus)} are visible")
    folder.mkdir(exist_ok=True)
    held: list[str] = []
    with ExitStack() as locks:
        with FileLock(folder / "turn"):  # one job gathers at a time, or two could each hold half
            while True:
                for gpu in gpus:
                    if gpu not in held and len(held) < count:
                        with suppress(Timeout):
                            name = gpu.replace("/", "-")
                            locks.enter_context(FileLock(folder / name, timeout=0))
                            held.append(gpu)
                if len(held) == count:
                    break
                time.sleep(0.2)
        os.environ[VISIBLE] = ",".join(held)
        yield

"""A judge on each device, in a process of its own if there are several."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Thread
from typing import Any

import torch

from lpes.search.examples import Examples
from lpes.search.judge import Job, Judge, Marks
from lpes.search.settings import Search
from posbias.backends.loading import choose_device
from posbias.backends.opening import backend_for, open_rescalable

Panel = Callable[[Sequence[Job]], Iterator[Marks]]  # yields in the order of finishing

_own_judge: Callable[[], Judge]  # of a worker process


def all_devices(names: str = "auto") -> list[torch.device]:
    """ "auto" is every GPU, or else the one device that there is."""
    if names != "auto":
        return [choose_device(name.strip()) for name in names.split(",")]
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return gpus or [choose_device()]


@contextmanager
def open_panel(
    search: Search, examples: Examples, devices: list[torch.device], backend: str = "transformers"
) -> Iterator[Panel]:
    """No model is loaded before there is something to score. vLLM spreads one over all cards."""
    if len(devices) == 1 or backend_for(search.task, backend) == "vllm":
        with ExitStack() as stack:
            judge = cache(partial(_load_judge, search, examples, devices[0], backend, stack))
            stack.callback(judge.cache_clear)  # or the model stays until cycles are collected
            yield lambda jobs: (judge()(job) for job in jobs)
        return

    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    free = context.SimpleQueue()
    for device in devices:
        free.put(device)
    threads = max(1, torch.get_num_threads() // len(devices))
    pool = ProcessPoolExecutor(len(devices), context, _start, (search, examples, free, threads))
    try:
        yield lambda jobs: (f.result() for f in as_completed([pool.submit(_work, j) for j in jobs]))
    finally:
        pool.shutdown(cancel_futures=True)


def _load_judge(
    search: Search, examples: Examples, device: torch.device, backend: str, stack: ExitStack
) -> Judge:
    opened = stack.enter_context(open_rescalable(search.task, backend, device, chat=examples.chat))
    return Judge(*opened, examples, search.strategy.mode)


def _start(search: Search, examples: Examples, free: Any, threads: int) -> None:
    global _own_judge
    torch.set_num_threads(threads)
    _own_judge = cache(
        partial(_load_judge, search, examples, free.get(), "transformers", ExitStack())
    )
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Or a killed search would leave its workers holding the cards."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(job: Job) -> Marks:
    return _own_judge()(job)

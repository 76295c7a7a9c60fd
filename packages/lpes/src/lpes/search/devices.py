"""A scorer on each device, in a process of its own if there are several."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing.queues import SimpleQueue
from threading import Thread

import torch

from lpes.search.scorer import CandidateScorer, Examples, Request, Scored
from posbias.models.subject import Subject

ScoreCandidates = Callable[[Sequence[Request]], Iterator[Scored]]  # in the order of finishing

_own_scorer: Callable[[], CandidateScorer]  # of a worker process


@contextmanager
def open_scoring(subject: Subject, examples: Examples, mode: str) -> Iterator[ScoreCandidates]:
    """No model is loaded before there is something to score. vLLM spreads one over all GPUs."""
    devices = [name.strip() for name in subject.devices.split(",")]
    if devices == ["auto"]:
        devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if len(devices) < 2 or subject.backend_name == "vllm":
        with ExitStack() as stack:
            scorer = cache(partial(_load_scorer, subject, examples, mode, stack))
            stack.callback(scorer.cache_clear)  # or the model stays until cycles are collected
            yield lambda requests: (scorer()(request) for request in requests)
        return

    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    free = context.SimpleQueue()
    for device in devices:
        free.put(Subject(subject.source, devices=device))
    threads = max(1, torch.get_num_threads() // len(devices))
    pool = ProcessPoolExecutor(len(devices), context, _start, (free, examples, mode, threads))
    try:
        yield lambda requests: (
            f.result() for f in as_completed([pool.submit(_work, r) for r in requests])
        )
    finally:
        pool.shutdown(cancel_futures=True)


def _load_scorer(
    subject: Subject, examples: Examples, mode: str, stack: ExitStack
) -> CandidateScorer:
    return CandidateScorer(
        *stack.enter_context(subject.open_rescalable(chat=examples.chat)), examples, mode
    )


def _start(free: "SimpleQueue[Subject]", examples: Examples, mode: str, threads: int) -> None:
    global _own_scorer
    torch.set_num_threads(threads)
    _own_scorer = cache(partial(_load_scorer, free.get(), examples, mode, ExitStack()))
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Or a killed search would leave its workers holding the GPUs."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(request: Request) -> Scored:
    return _own_scorer()(request)

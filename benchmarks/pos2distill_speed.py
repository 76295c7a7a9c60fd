"""R1 against the plain way: two models, the teacher run for each prompt, and logits everywhere."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from shutil import rmtree
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
import typer
from torch import Tensor
from transformers import PreTrainedModel

from pos2distill.r1.loss import Distillation, Prompted, token_divergences
from pos2distill.r1.prepare import prepare_r1, store_logits
from pos2distill.settings import R1, R1Teaching
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.provenance import hardware
from posbias.models.cpu import computing_on
from posbias.models.loading import choose_device, device_name, load_model
from posbias.models.prefill import padded
from posbias.training.forward import response_logits

PLAIN = "the plain way"
STOCK_KERNELS = "ours, on torch's default kernels"
FLOAT32 = "ours"
BFLOAT16 = "ours, in bfloat16"


class Trained(NamedTuple):
    seconds: float
    seconds_a_step: float  # the median
    megabytes: float
    losses: list[float]


def _everywhere(model: PreTrainedModel, examples: list[Prompted]) -> list[Tensor]:
    ids, mask = padded([e.prompt + e.response for e in examples], "right", model.device)
    rows = zip(examples, model(ids, attention_mask=mask, use_cache=False).logits, strict=True)
    return [row[len(e.prompt) - 1 :][: len(e.response)] for e, row in rows]


def train(way: str, lesson: R1, examples: list[Prompted], epochs: int) -> Trained:
    """A step is one question, in one pass."""
    with computing_on(choose_device()) if way in (FLOAT32, BFLOAT16) else nullcontext():
        return _train(way, lesson, examples, epochs)


def _train(way: str, lesson: R1, examples: list[Prompted], epochs: int) -> Trained:
    device, objective, size = choose_device(), Distillation(lesson.teaching), lesson.teaching.k + 1
    load = partial(load_model, lesson.task.model, None, device, "float32")
    student, teacher = load(), load() if way == PLAIN else None
    adam, losses = torch.optim.AdamW(student.parameters(), lr=5e-5, fused=True), []
    batches = [examples[first : first + size] for first in range(0, len(examples), size)]

    precision = torch.autocast(device.type, torch.bfloat16, enabled=way == BFLOAT16)

    started = time.perf_counter()
    if teacher is None:  # scoring it once counts as part of our time
        rmtree(examples[0].teacher.parent)
        for anchor, *_ in batches:
            with precision:
                store_logits(student, anchor, anchor.teacher, "float32")
    ends = [time.perf_counter()]
    for batch in batches * epochs:
        if teacher is None:
            forward = partial(response_logits, student, student.get_output_embeddings())
            with precision:
                each = objective.losses(forward, batch)
        else:
            with torch.no_grad():
                targets = _everywhere(teacher, batch[:1] * size)
            pairs = zip(targets, _everywhere(student, batch), strict=True)
            each = torch.stack([token_divergences(*pair).mean() for pair in pairs])
        loss = (objective.weights(batch, each.detach()) * each).sum()
        loss.backward()
        adam.step()
        adam.zero_grad()
        losses.append(loss.item())
        ends.append(time.perf_counter())

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return Trained(
        ends[-1] - started,
        float(np.median(np.diff(ends))),
        (torch.cuda.max_memory_allocated() if device.type == "cuda" else peak) / 2**20,
        losses,
    )


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    questions: int = 2,
    epochs: int = 2,
    rounds: int = 3,
) -> None:
    """Each way gets a process of its own, so that its peak memory is its own."""
    lesson = R1(task=Sweep(model=model), teaching=R1Teaching(questions=questions, keep_wrong=True))
    ways = PLAIN, STOCK_KERNELS, FLOAT32, BFLOAT16
    found: dict[str, list[Trained]] = {way: [] for way in ways}
    spawn = multiprocessing.get_context("spawn")
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        examples, _ = pool.submit(prepare_r1, lesson, Path(folder), 0, choose_device()).result()
        for way in list(found) * rounds:
            found[way].append(pool.submit(train, way, lesson, examples, epochs).result())

    machine = f"{device_name(choose_device())} ({hardware()})"
    print(f"{model}, {len(examples)} prompts, {epochs} epochs; {machine}")
    for way, results in found.items():
        seconds, _, peaks, losses = zip(*results, strict=True)
        print(
            f"{way:34}{median(seconds):6.1f} s{median(peaks):7.0f} MB; losses",
            *(f"{x:.5f}" for x in losses[0]),
        )
    if not np.allclose(found[PLAIN][0].losses, found[FLOAT32][0].losses, rtol=1e-2):
        raise SystemExit("the losses differ")
    for slow, fast, time_of in (
        (PLAIN, FLOAT32, "seconds"),
        (STOCK_KERNELS, BFLOAT16, "seconds_a_step"),
    ):
        pairs = zip(found[slow], found[fast], strict=True)
        ratios = [getattr(a, time_of) / getattr(b, time_of) for a, b in pairs]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{time_of} of {slow} / {fast}: {median(ratios):.2f} ({spread})")


if __name__ == "__main__":
    typer.run(main)

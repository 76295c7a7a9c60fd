"""Tests of a trained or a base model. All seeds get the same held-out questions."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from pos2distill.r2.sweep import run_hop_sweep
from pos2distill.runs.settings import MODEL, with_files
from posbias.backends.one_by_one import one_by_one
from posbias.experiments.runs import Outcome, Task
from posbias.probe.sweep import run_sweep


def retrieve_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    return one_by_one(tasks, _retrieve)


def reason_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    return one_by_one(tasks, lambda task, device: run_hop_sweep(_test(task), task.folder, device))


def _retrieve(task: Task, device: torch.device) -> dict[str, Any]:
    return run_sweep(_test(task), task.folder, seed=0, device=device).model_dump(mode="json")


def _test(task: Task) -> Any:
    test = with_files(task.settings.task, task.data)
    return (
        test.changed(model=str(task.needs[0].folder / MODEL), revision=None) if task.needs else test
    )

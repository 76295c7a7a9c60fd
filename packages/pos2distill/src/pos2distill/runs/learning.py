"""Trainings as runs of the graph. One with a ZeRO stage starts a rank on each GPU."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from pos2distill.lessons import R1, R2
from pos2distill.runs.settings import MODEL, Trained, with_files
from pos2distill.training import learn
from posbias.backends.loading import choose_device
from posbias.backends.one_by_one import one_by_one
from posbias.console import run_command
from posbias.experiments.runs import Outcome, Task
from posbias.files import read_json, write_json
from posbias.training import ranks
from posbias.training.fine_tuning import training_notes

ORDER = "lesson.json"  # for the ranks


def learn_all(tasks: Sequence[Task]) -> Iterator[Outcome]:
    return one_by_one(tasks, _learn)


def _learn(task: Task, device: torch.device) -> dict[str, Any]:
    lesson: R1 | R2 = task.settings.changed(task=with_files(task.settings.task, task.data))
    if training_notes(task.folder / MODEL) is None:
        if lesson.teaching.recipe.zero:
            name = "r1" if isinstance(lesson, R1) else "r2"
            write_json(task.folder / ORDER, {name: lesson.model_dump(mode="json")})
            ranks.launch(__name__, str(task.folder), str(task.seed))
        else:
            learn(lesson, task.folder / "work", task.folder / MODEL, seed=task.seed, device=device)
    return training_notes(task.folder / MODEL) or {}


def _one_rank(folder: Path, seed: int) -> None:
    order = Trained.model_validate(read_json(folder / ORDER))
    if lesson := order.r1 or order.r2:
        device = ranks.join_ranks(choose_device(), lesson.teaching.recipe.zero)
        learn(lesson, folder / "work", folder / MODEL, seed=seed, device=device)
        ranks.leave_ranks()


if __name__ == "__main__":
    run_command(lambda: _one_rank(Path(sys.argv[1]), int(sys.argv[2])))

"""One training, from the starting model to a trained one. Every rank calls it, and it resumes."""

import gc
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from pos2distill.r1.loss import Distillation
from pos2distill.r1.prepare import prepare_r1
from pos2distill.r2.prepare import prepare_r2
from pos2distill.settings import R1, R2
from posbias.experiments.runs.run import PendingRun
from posbias.models.loading import free_gpus
from posbias.training.fine_tuning import fine_tune
from posbias.training.objective import Example, Objective
from posbias.training.ranks import is_first_rank, rank_count, wait_for_all
from posbias.training.recipe import MODEL


def learn(
    plan: R1 | R2,
    work: Path,
    target: Path,
    *,
    seed: int,
    device: torch.device,
    teachers: Path | None = None,
    **notes: object,
) -> None:
    """`work` must belong to this training, and is removed once `target` stands."""

    # While the other ranks wait, a teacher that is too large for one GPU may take theirs.
    devices = torch.device(device.type) if rank_count() > 1 else device

    def prepare() -> tuple[Sequence[Example], dict[str, int]]:
        if isinstance(plan, R1):
            return prepare_r1(plan, work, seed, devices, teachers)
        return prepare_r2(plan, work, seed, devices)

    # The first rank asks the teacher. The others then find its answers on disk.
    prepared = prepare() if is_first_rank() else None
    gc.collect()  # the teacher must be gone before the student is loaded
    free_gpus()
    wait_for_all()
    examples, counts = prepared or prepare()

    objective: Objective = Objective()
    if isinstance(plan, R1) and plan.teaching.target == "distribution":
        objective = Distillation(plan.teaching)
    fine_tune(
        plan.task,
        objective,
        examples,
        plan.teaching.recipe,
        work=work / "checkpoints",
        target=target,
        device=device,
        seed=seed,
        notes={**notes, **counts, "prompts": len(examples)},
    )
    if is_first_rank():
        shutil.rmtree(work)


def learn_in_run(run: PendingRun, device: torch.device) -> None:
    """The teachers' answers lie beside the runs, for all trainings of a comparison or a table."""
    folder = run.folder
    teachers = folder.with_name("teachers")
    learn(
        run.settings,
        folder / "work",
        folder / MODEL,
        seed=run.seed,
        device=device,
        teachers=teachers,
    )

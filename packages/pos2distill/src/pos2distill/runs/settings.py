"""What the workers are asked. Reading this imports no torch."""

from pathlib import Path
from typing import TypeVar

from pydantic import PositiveInt

from pos2distill.lessons import R1, R2
from pos2distill.r2.settings import HopSweep
from posbias.data.sources import locate
from posbias.probe.settings import Sweep
from posbias.settings import Settings

MODEL = "model"  # in a training's folder

T = TypeVar("T", Sweep, HopSweep)


class Trained(Settings):
    """With neither lesson, the base model."""

    r1: R1 | None = None
    r2: R2 | None = None


class Retrieval(Trained):
    task: Sweep


class Reasoning(Trained):
    task: HopSweep


class Analysis(Retrieval):
    questions: PositiveInt


def data_sets(task: Sweep | HopSweep) -> dict[str, str]:
    """The fields that name one."""
    return task.model_dump(include={"data", "train_data", "template"}, exclude_none=True)


def with_files(task: T, data: Path | None) -> T:
    return task.changed(**{field: str(locate(n, data)) for field, n in data_sets(task).items()})

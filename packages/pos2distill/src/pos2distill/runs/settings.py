"""What the workers are asked. Reading this imports no torch."""

from pydantic import PositiveInt

from pos2distill.lessons import R1, R2
from pos2distill.r2.settings import HopSweep
from posbias.probe.settings import Sweep
from posbias.settings import Settings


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

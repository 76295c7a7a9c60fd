"""What the workers are asked. Reading this imports no torch."""

from typing import Literal

from pydantic import PositiveInt

from posbias.cures.registry import Treatment
from posbias.experiments.runs.sweeps import CuredSweep, UnderCures
from posbias.models.interface import Source


class Analysis(CuredSweep):
    """Its one cure is LPES."""

    prompts: PositiveInt


class Timing(Analysis):
    new_tokens: PositiveInt
    rivals: tuple[Treatment, ...]  # each is timed alone


class Benchmark(Source, UnderCures):
    suite: Literal["zeroscrolls", "leval", "general"]
    task: str
    stand_in: bool = False  # generated data in the task's format
    limit: PositiveInt | None = None  # items; for `general`, of each subject
    context: PositiveInt | None = None  # None: the model's limit
    new_tokens: PositiveInt | None = None  # None: the task's own

"""How long and how fast to train. Reading this imports no torch."""

from typing import Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from posbias.settings import Settings


class Recipe(Settings):
    """AdamW at a constant rate."""

    steps: PositiveInt
    batch_size: PositiveInt  # examples a step
    micro_batch: PositiveInt = 1  # examples a pass; it changes memory, and not the gradient
    learning_rate: PositiveFloat
    steps_per_checkpoint: PositiveInt = 1

    @model_validator(mode="after")
    def _whole_passes(self) -> Self:
        if self.batch_size % self.micro_batch:
            raise ValueError("batch_size must be a multiple of micro_batch")
        return self

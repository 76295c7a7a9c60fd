"""How long and how fast to train. Reading this imports no torch."""

from math import ceil
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from posbias.settings import Settings

MODEL = "model"  # the trained one, in the folder of a run or a command
LORA_RATE = 1e-4

Notes = dict[str, Any]  # what `training.json` holds beside a trained model


class Recipe(Settings):
    """AdamW, with gradients clipped to a norm of 1."""

    steps: PositiveInt | None = None  # either steps or epochs
    epochs: PositiveInt | None = None
    batch_size: PositiveInt  # examples a step, over all ranks
    learning_rate: PositiveFloat
    schedule: Literal["constant", "linear", "cosine"] = "constant"  # cosine ends at a tenth
    warm_up: float = Field(default=0.0, ge=0, lt=1)  # share of the steps
    beta2: float = Field(default=0.999, gt=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    lora_rank: PositiveInt | None = None  # None: train all weights

    # These change time and memory, but not the gradient.
    micro_batch: PositiveInt | None = 1  # examples a pass. None: as many as fit
    activation_checkpointing: bool = False
    zero: Literal[0, 2, 3] = 0  # DeepSpeed's stage; 0: without DeepSpeed
    offload: bool = False  # ZeRO keeps the optimiser, and at stage 3 the weights, in host memory
    steps_per_checkpoint: PositiveInt = 10

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs")
        if self.batch_size % (self.micro_batch or 1):
            raise ValueError("batch_size must be a multiple of micro_batch")
        if self.offload and not self.zero:
            raise ValueError("offload needs a ZeRO stage")
        return self

    def total_steps(self, examples: int) -> int:
        """The last batch is filled up from one more epoch."""
        return self.steps or ceil((self.epochs or 1) * examples / self.batch_size)

    @property
    def mathematics(self) -> dict[str, object]:
        """All that the trained weights depend on."""
        return self.model_dump(
            exclude={"micro_batch", "offload", "activation_checkpointing", "steps_per_checkpoint"}
        )

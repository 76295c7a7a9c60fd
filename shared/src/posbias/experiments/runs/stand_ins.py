"""Cheaper methods in place of a paper's own. Their cells are not comparable with the paper's."""

from typing import ClassVar, Protocol, Self, runtime_checkable

from posbias.training.recipe import LORA_RATE, Recipe

LORA_RANK = 16


@runtime_checkable
class HasStandIns(Protocol):
    """A package's section of a scale's file, if it offers them."""

    stand_in: ClassVar[str]  # in words, such as "LoRA"

    def with_stand_ins(self) -> Self: ...


def with_lora(recipe: Recipe) -> Recipe:
    """The same steps and batches in one process, with no optimiser's state to offload."""
    if recipe.lora_rank:
        return recipe
    return recipe.changed(lora_rank=LORA_RANK, learning_rate=LORA_RATE, zero=0, offload=False)

"""What one test of multi-hop questions is. Reading this imports no torch."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from posbias.evaluation import costs
from posbias.models.interface import Source

Placement = tuple[NonNegativeInt, ...]  # each hop's place, from 0 as in the paper


FACT_TOKENS, CHAIN_TOKENS = 10, 150  # assumed, of a generated fact and of a chain of thought


class HopSweep(Source):
    data_fields = ("data", "train_data")

    # Files; in a scale's config, names of data sets. None: generated two-hop questions.
    data: str | None = None
    train_data: str | None = None
    items: int | None = Field(default=None, ge=2)  # None: a record's own, or 12 generated facts
    placements: tuple[Placement, ...] = ()  # none: each question's documents in their given order
    limit: PositiveInt = 100

    style: Literal["thought", "citation"] = "thought"  # chain of thought, or of citation
    max_new_tokens: PositiveInt | None = None

    @model_validator(mode="after")
    def _placements_fit(self) -> Self:
        for placement in self.placements:
            if (
                len(set(placement)) != 2
                or len(placement) != 2
                or max(placement) >= (self.items or 0)
            ):
                raise ValueError("a placement is two different places from 0, below `items`")
        if self.items and self.items % 2 and not self.data:
            raise ValueError("generated facts come in pairs, so `items` must be even")
        return self

    @property
    def assumed_tokens(self) -> tuple[int, int]:
        """Of one prompt, and of its response."""
        item = costs.ITEM["passage"] if self.data else FACT_TOKENS
        response = CHAIN_TOKENS if self.data else 2 * FACT_TOKENS
        return costs.INSTRUCTION + (self.items or 10) * item, response


def placement_name(placement: Placement | None) -> str:
    return "given" if placement is None else f"[{','.join(map(str, placement))}]"

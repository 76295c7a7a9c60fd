"""The settings of the multi-hop task. Reading this imports no torch."""

from typing import Literal, Self

from pydantic import NonNegativeInt, model_serializer, model_validator
from pydantic.functional_serializers import SerializerFunctionWrapHandler

from posbias.evaluation import costs
from posbias.experiments.runs.sweeps import UnderCures
from posbias.models.interface import Source
from posbias.tasks.task import TaskSettings

Placement = tuple[NonNegativeInt, ...]  # each hop's place, from 0 as in the paper

FACT_TOKENS = 10  # assumed, of a generated fact
CHAIN_TOKENS = 150  # assumed, of a chain of thought
SWEEP_FIELDS = (
    *("model", "revision", "dtype", "data", "train_data"),
    *("items", "placements", "limit", "style", "max_new_tokens"),
)


class HopSettings(TaskSettings):
    """Without `data`, questions are generated. Without `items`, a record keeps all its own."""

    data_fields = ("data", "train_data")  # type: ignore[assignment]

    train_data: str | None = None
    placements: tuple[Placement, ...] = ()  # none: each question's documents in their given order
    style: Literal["thought", "citation"] = "thought"  # chain of thought, or of citation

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
    def placement_names(self) -> list[str]:
        """A name for each placement."""
        return [f"[{first},{second}]" for first, second in self.placements] or ["given"]

    @property
    def assumed_tokens(self) -> tuple[int, int]:
        """The tokens of one prompt, and of its response."""
        item = costs.ITEM["passage"] if self.data else FACT_TOKENS
        response = CHAIN_TOKENS if self.data else 2 * FACT_TOKENS
        return costs.INSTRUCTION + (self.items or 10) * item, response


class HopSweep(HopSettings, Source):
    """A model and the multi-hop task together, as a scale's file and a run's record write them."""

    @model_validator(mode="after")
    def _sets_only_what_applies(self) -> Self:
        for name, field in TaskSettings.model_fields.items():
            if name not in SWEEP_FIELDS and getattr(self, name) != field.default:
                raise ValueError(f"a multi-hop task takes no {name}")
        return self

    @model_serializer(mode="wrap")
    def _stores_only_what_applies(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        return {name: value for name, value in dump(self).items() if name in SWEEP_FIELDS}


class Reasoning(UnderCures):
    task: HopSweep

"""The section `pos2distill` of a scale's file."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from pos2distill.settings import R1Teaching, R2Teaching
from posbias.cures.moice import RouterTraining
from posbias.cures.pear import PEAR
from posbias.errors import unknown
from posbias.experiments.runs.stand_ins import with_lora
from posbias.experiments.runs.sweeps import WithOwnCures
from posbias.settings import Settings

Fields = dict[str, Any]  # of a `Sweep` or a `HopSweep`; a model's and a task's are merged


class Scope(Settings):
    """What one table runs on, under the names that its rows and columns show."""

    models: tuple[str, ...] = Field(min_length=1)
    retrieval: dict[str, Fields] = Field(default_factory=dict)
    reasoning: dict[str, Fields] = Field(default_factory=dict)
    train_on: dict[str, str] = Field(default_factory=dict)  # for a task not trained on itself
    methods: tuple[str, ...] | None = None  # None: all of the table's, except PEAR
    r1: R1Teaching | None = None  # None: that of all tables
    seeds: dict[str, tuple[NonNegativeInt, ...]] = Field(default_factory=dict)  # in `teachers`
    sizes: tuple[NonNegativeInt, ...] = ()  # what the table varies
    columns: tuple[str, ...] | None = None  # names of the positions; None: their numbers

    @model_validator(mode="after")
    def _trains_on_its_own_tasks(self) -> Self:
        for name in (*self.train_on, *self.train_on.values()):
            if name not in self.retrieval | self.reasoning:
                raise ValueError(unknown("task", name, self.retrieval | self.reasoning))
        return self


class Config(WithOwnCures):
    stand_in: ClassVar[str] = "LoRA"

    scope: str  # for the report
    models: dict[str, Fields]
    # Other people's systems, by the name of their row: {"Qwen2.5-7B +SEALONG": {model: ...}}
    checkpoints: dict[str, Fields] = Field(default_factory=dict)
    r1: R1Teaching = R1Teaching()
    r2: R2Teaching = R2Teaching()
    # Of Table 1's first R1.
    r1_seeds: tuple[NonNegativeInt, ...] = Field(default=(0,), min_length=1)
    routers: RouterTraining = RouterTraining()
    pear: PEAR = PEAR()
    analysed_questions: PositiveInt = 50
    tables: dict[str, Scope]
    few_jobs: bool = False  # for runs so short that starting Python counts

    def with_stand_ins(self) -> Self:
        return self.changed(
            scope=f"LoRA, in place of the training of: {self.scope}",
            r1=self.r1.changed(recipe=with_lora(self.r1.recipe)),
            r2=self.r2.changed(recipe=with_lora(self.r2.recipe)),
        )

    def on_model(self, model: str) -> Self:
        """In the precision of the first model, and without other people's systems."""
        label, first = Path(model).name, next(iter(self.models.values()))
        return self.changed(
            scope=f"{label}, in place of the model of: {self.scope}",
            models={label: first | {"model": model, "revision": None}},
            checkpoints={},
            tables={name: scope.changed(models=[label]) for name, scope in self.tables.items()},
        )

    @model_validator(mode="after")
    def _names_known_models(self) -> Self:
        for scope in self.tables.values():
            for model in scope.models:
                if model not in self.models:
                    raise ValueError(unknown("model", model, self.models))
        return self

"""The section `lpes` of a scale's file."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from lpes.search.settings import Strategy
from posbias.cures.moice import RouterTraining
from posbias.cures.registry import Treatment
from posbias.errors import unknown
from posbias.evaluation.sweep import Sweep
from posbias.experiments.tables.own_cures import WithOwnCures
from posbias.settings import Settings

TaskName = Literal["kv", "mdqa"]


class Studied(Settings):
    """The one model and task on which parts of the method are varied."""

    task: TaskName
    model: str


class BenchmarkSize(Settings):
    stand_in: bool = False
    limit: PositiveInt | None = None
    context: PositiveInt | None = None
    new_tokens: PositiveInt | None = None


class Config(WithOwnCures):
    stand_in: ClassVar[str] = "the fast search"

    # The held-out sweeps, by the model's name in the tables.
    kv: dict[str, Sweep] = Field(default_factory=dict)
    mdqa: dict[str, Sweep] = Field(default_factory=dict)
    long_context: dict[str, Sweep] = Field(default_factory=dict)

    strategy: Strategy = Strategy()
    baselines_on: tuple[str, ...] | None = None  # models; None: all
    uniform: bool = False  # add a row for one scale on all layers, chosen on the search split
    routers: RouterTraining = RouterTraining()

    studied: Studied
    control_points: tuple[int, ...] = (2, 3, 4, 5, 6)
    repeats: PositiveInt = 3
    analysed_prompts: PositiveInt = 50
    timed_tokens: PositiveInt = 100
    # Ms-PoE's columns: indices from 0 at which the gold item is inserted.
    ms_poe_columns: dict[TaskName, tuple[NonNegativeInt, ...]] = Field(default_factory=dict)
    benchmarks: BenchmarkSize = BenchmarkSize()

    few_jobs: bool = False  # for runs so short that starting Python counts
    only: tuple[str, ...] | None = None  # None: all tables and figures

    @property
    def studied_task(self) -> Sweep:
        return getattr(self, self.studied.task)[self.studied.model]

    def search(self, **changes: object) -> Treatment:
        """LPES on the studied task, with these changes to its strategy."""
        return Treatment.of("lpes", self.studied_task, strategy=self.strategy.changed(**changes))

    def cure(self, name: str, sweep: Sweep) -> Treatment:
        strategy = self.strategy
        offered = {"strategy": strategy, "routers": self.routers, "examples": strategy.examples}
        return Treatment.among(name, sweep, offered)

    def with_stand_ins(self) -> Self:
        return self.changed(strategy=self.strategy.changed(mode="fast"))

    def on_model(self, model: str) -> Self:
        """Each task as the first of its models has it."""
        label = Path(model).name
        sweeps = {
            task: {label: sweep.changed(model=model, revision=None)}
            for task in ("kv", "mdqa", "long_context")
            for sweep in list(getattr(self, task).values())[:1]
        }
        baselines_on = None if self.baselines_on != () else ()
        studied = self.studied.changed(model=label)
        return self.changed(**sweeps, studied=studied, baselines_on=baselines_on)

    @model_validator(mode="after")
    def _names_known_models(self) -> Self:
        if self.studied.model not in (models := getattr(self, self.studied.task)):
            raise ValueError(unknown(f"model of {self.studied.task}", self.studied.model, models))
        for model in self.baselines_on or ():
            if model not in self.kv | self.mdqa:
                raise ValueError(unknown("model", model, self.kv | self.mdqa))
        for model, sweep in (*self.kv.items(), *self.mdqa.items(), *self.long_context.items()):
            if sweep.items is None or (sweep.data and not sweep.test_split_only):
                raise ValueError(f"{model}: give its items, and test_split_only with data")
        return self

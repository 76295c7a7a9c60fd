"""The section `lpes` of a scale's file."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from lpes.search.settings import Strategy
from posbias.cures.moice import RouterTraining
from posbias.cures.registry import Treatment
from posbias.errors import unknown
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.sweeps import WithOwnCures
from posbias.settings import Settings

TaskName = Literal["kv", "mdqa"]
Enlargeable = Literal["kv", "mdqa", "control_points", "curve_type", "speed", "representation"]
LARGER = "_larger"  # ends the name of a table that is made again on more questions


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
    # Other lengths or tasks of the studied model, by name, tested under the studied task's scales.
    carry_over: dict[str, Sweep] = Field(default_factory=dict)
    # Each of these tables is made again on so many held-out questions, as NAME_larger. It tests
    # the same scales. Once its runs have finished, the claims read it in place of the first.
    larger: dict[Enlargeable, PositiveInt] = Field(default_factory=dict)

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

    def with_questions(self, count: int) -> Self:
        """For a larger table. It leaves out the baselines, which cost most."""
        sweeps = {
            task: {model: sweep.changed(limit=count) for model, sweep in models.items()}
            for task, models in (("kv", self.kv), ("mdqa", self.mdqa))
        }
        return self.changed(**sweeps, analysed_prompts=count, baselines_on=(), larger={})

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
        sweeps["carry_over"] = {
            name: sweep.changed(model=model, revision=None)
            for name, sweep in self.carry_over.items()
        }
        return self.changed(**sweeps, studied=studied, baselines_on=baselines_on)

    @model_validator(mode="after")
    def _names_known_models(self) -> Self:
        if self.studied.model not in (models := getattr(self, self.studied.task)):
            raise ValueError(unknown(f"model of {self.studied.task}", self.studied.model, models))
        for model in self.baselines_on or ():
            if model not in self.kv | self.mdqa:
                raise ValueError(unknown("model", model, self.kv | self.mdqa))
        tasks = self.kv, self.mdqa, self.long_context, self.carry_over
        for name, sweep in (pair for sweeps in tasks for pair in sweeps.items()):
            if sweep.items is None or (sweep.data and not sweep.test_split_only):
                raise ValueError(f"{name}: give its items, and test_split_only with data")
        for name, sweep in self.carry_over.items():
            if sweep.model != self.studied_task.model:
                raise ValueError(f"carry_over: {name} must be on {self.studied_task.model}")
        return self

    @model_validator(mode="after")
    def _larger_tables_are_larger(self) -> Self:
        for table, count in self.larger.items():
            sizes = [self.studied_task.limit]
            if table in ("kv", "mdqa"):
                sizes = [sweep.limit for sweep in getattr(self, table).values()]
            elif table in ("speed", "representation"):
                sizes = [self.analysed_prompts]
            if count <= max(sizes, default=0):
                raise ValueError(f"larger: {table} already has {max(sizes)} questions")
        return self

"""The methods to compare, as runs on one task. Where a paper has the same run, it happens once."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from lpes.search.settings import Strategy
from pos2distill.settings import R1Teaching
from posbias.cli.cure_options import options_by_method
from posbias.cures.cure import Cure
from posbias.cures.moice import RouterTraining
from posbias.cures.registry import CURES, Treatment, chain_label, chain_of
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.sweeps import CuredSweep, Runs, WithOwnCures, procedure
from posbias.tasks.questions import Kind

BASE = "base"
STACKED = "pos2distill+lpes"
# A config that names no methods keeps these, whatever else is installed.
OF_THE_PAPERS = ("pi", "lpes", "sft", "pos2distill", STACKED, "ms-poe", "moice", "buckets")
RANKING = ("top-k", "reorder")  # by a retriever's order, or else by BM25
# These are fitted without the train split. Any other cure that has a `fit` may learn from it.
WITHOUT_TRAIN_SPLIT = (*RANKING, "rerank", "uniform", "lpes", "attention-sort", "moice", "pear")
TIMED_QUESTIONS = 4


def complexity(method: str) -> float:
    return sum(CURES.load(name).complexity or float("inf") for name in method.split("+"))


def needs_train_split(method: str) -> bool:
    names = (name for name in method.split("+") if name not in WITHOUT_TRAIN_SPLIT)
    return any(CURES.load(name).fit is not Cure.fit for name in names)


def all_methods(kind: Kind = "qa") -> tuple[str, ...]:
    """On key-value lists, a ranker would look the key up in the model's place."""
    installed = [name for name in CURES.installed if CURES.load(name).complexity]
    installed = [name for name in installed if kind != "kv" or name not in (*RANKING, "rerank")]
    return tuple(sorted([*installed, STACKED], key=complexity))


class Config(WithOwnCures):
    """One comparison: of a user's, or of a scale's file."""

    task: Sweep
    methods: tuple[str, ...] = OF_THE_PAPERS
    # Each cure takes those of these options that it has.
    strategy: Strategy = Strategy()
    teaching: R1Teaching = R1Teaching()
    routers: RouterTraining = RouterTraining()
    options: dict[str, JsonValue] = Field(default_factory=dict)  # by CURE.FIELD, as in --option
    text: str | None = None  # a file or data set for perplexity; None: the task's own passages
    passages: PositiveInt = 40
    seed: NonNegativeInt = 0
    few_jobs: bool = False  # for runs so short that starting Python counts

    @property
    def offered(self) -> dict[str, object]:
        return {
            "strategy": self.strategy,
            "teaching": self.teaching,
            "routers": self.routers,
            "examples": self.strategy.examples,
        }

    def on_model(self, model: str) -> Self:
        return self.changed(task=self.task.changed(model=model, revision=None))

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        for method in self.methods:
            complexity(method)  # refuses an unknown name
        if self.task.rope_scales:
            raise ValueError("the task must be on the plain model")
        if self.task.task_name != "kv" and not self.task.test_split_only:
            raise ValueError("with data, the task needs test_split_only")
        return self


class SideEffects(CuredSweep):
    text: str | None
    passages: PositiveInt


def _work(settings: SideEffects) -> Work:
    work = costs.sweep_work(settings.task.changed(limit=TIMED_QUESTIONS), settings.effort)
    read = settings.passages * costs.ITEM["passage"] * bool(settings.text or settings.task.data)
    named = (*work.data_sets, *filter(None, [settings.text]))
    return replace(work, read=work.read + settings.effort * read, data_sets=named)


SIDE_EFFECTS = procedure(
    "position_bias.side_effects", "position_bias.side_effects:measure", SideEffects, _work, None
)


class Method(NamedTuple):
    """The base model, one cure, or a chain of them, with the runs that measure it."""

    label: str
    cures: tuple[Treatment, ...]
    test: Run  # its `needs` are the fits
    side_effects: Run

    @property
    def runs(self) -> list[Run]:
        return [*self.test.needs, self.test, self.side_effects]


def declare(config: Config, data: Path | None = None) -> dict[str, Method]:
    """The base model first, then the chosen methods from the simplest on."""
    runs = Runs(data, config.few_jobs, config.seed)
    task = config.task

    def method(label: str, cures: tuple[Treatment, ...]) -> Method:
        effects = SideEffects(task=task, cures=cures, text=config.text, passages=config.passages)
        # Under seed 0 the questions are the same either way, and the papers share the run.
        test = runs.sweep(task, *cures, questions_follow_seed=config.seed != 0)
        return Method(label, cures, test, runs.run(SIDE_EFFECTS, effects))

    methods = {BASE: method(BASE, ())}
    names = sorted(dict.fromkeys([*config.methods, *config.cures]), key=complexity)
    options = options_by_method(config.options, names, config.cures, config.offered)
    for name in names:
        chain = chain_of(name, task, options.get(name, {}), config.offered)
        methods[name] = method(chain_label(name), chain)
    return methods

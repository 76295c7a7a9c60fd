"""The cures as runs on one task. Where a paper has the same run, it happens once."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import PositiveInt, model_validator

from lpes.experiments.procedures import HELD_OUT, SEARCH
from lpes.runs.settings import Scaled
from lpes.search.settings import Search, Strategy
from pos2distill.experiments.procedures import LEARN_R1, RETRIEVE, TRAINED
from pos2distill.lessons import R1, R1Teaching
from posbias.data.sources import fingerprint
from posbias.errors import unknown
from posbias.experiments.runs import Procedure, Run
from posbias.experiments.work import Work
from posbias.files import digest
from posbias.probe import costs
from posbias.probe.procedures import sweep_inputs, sweep_run
from posbias.probe.settings import DEFAULT_QUESTIONS, RouterTraining, Sweep
from posbias.settings import Settings

BASE = "base"
# By the name that `--methods` takes. The earlier of two is the simpler to run and to keep.
CURES = {
    "pi": "PI",
    "lpes": "LPES",
    "sft": "SFT",
    "pos2distill": "Pos2Distill",
    "pos2distill+lpes": "Pos2Distill + LPES",
    "ms-poe": "Ms-PoE",
    "moice": "MoICE",
    "buckets": "Attention Buckets",
}
TIMED_QUESTIONS = 4
PERPLEXITY_WORDS = 200


class Config(Settings):
    """Also the section `position_bias` of a scale's file."""

    task: Sweep
    methods: tuple[str, ...] = tuple(CURES)
    strategy: Strategy = Strategy()
    teaching: R1Teaching = R1Teaching()
    routers: RouterTraining = RouterTraining()
    text: str | None = None  # a file or data set for perplexity; None: the task's own passages
    passages: PositiveInt = 40
    few_jobs: bool = False  # for runs so short that starting Python counts

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        for method in self.methods:
            if method not in CURES:
                raise ValueError(unknown("method", method, CURES))
        if self.task.method or self.task.rope_scales:
            raise ValueError("the task must be on the plain model")
        if self.task.data and not self.task.test_split_only:
            raise ValueError("with data, the task needs test_split_only")
        return self


class StackedSearch(Search):
    r1: R1


class StackedSweep(Scaled):
    search: StackedSearch


class SideEffects(Settings):
    task: Sweep
    r1: R1 | None
    search: Search | None  # on the trained model, if there is one
    text: str | None
    passages: PositiveInt


def _inputs(settings: SideEffects, data: Path | None) -> dict[str, str]:
    text = {settings.text: fingerprint(settings.text, data)} if settings.text else {}
    return sweep_inputs(settings.task, data) | text


def _work(settings: SideEffects) -> Work:
    work = costs.sweep_work(settings.task.changed(limit=TIMED_QUESTIONS))
    effort = costs.EFFORT.get(settings.task.method or "", 1)
    read = settings.passages * costs.ITEM["passage"] * bool(settings.text or settings.task.data)
    named = (*work.data_sets, *filter(None, [settings.text]))
    return replace(work, read=work.read + effort * read, data_sets=named)


STACKED_SEARCH = replace(SEARCH, name="position_bias.search", settings=StackedSearch)
STACKED_SWEEP = replace(HELD_OUT, name="position_bias.sweep", settings=StackedSweep)
SIDE_EFFECTS = Procedure(
    "position_bias.side_effects",
    "position_bias.side_effects:measure_all",
    SideEffects,
    _inputs,
    _work,
)


class Cure(NamedTuple):
    test: Run  # its `needs` make the cure
    side_effects: Run

    @property
    def runs(self) -> list[Run]:
        return [*self.test.needs, self.test, self.side_effects]


@dataclass(frozen=True)
class _Runs:
    config: Config
    data: Path | None

    def test(self, method: str) -> Run:
        task = self.config.task
        if method in ("sft", "pos2distill"):
            trained = self._training(CURES[method])
            return self.run(RETRIEVE, trained, task=task, r1=trained.settings)
        search: dict[str, Any] = {"task": self._unasked, "strategy": self.config.strategy}
        if method == "lpes":
            found = self.run(SEARCH, **search)
            return self.run(HELD_OUT, found, task=task, search=found.settings)
        if method == "pos2distill+lpes":
            trained = self._training("Pos2Distill")
            found = self.run(STACKED_SEARCH, trained, **search, r1=trained.settings)
            return self.run(STACKED_SWEEP, found, trained, task=task, search=found.settings)
        if method != BASE:
            routers = self.config.routers if method == "moice" else None
            task = task.changed(method=method, routers=routers)
        job = self._job(task)
        return sweep_run(task, job, self.data, job if self.config.few_jobs else None)

    def side_effects(self, test: Run) -> Run:
        made = {type(need.settings): need.settings for need in test.needs}
        search: Any = made.get(Search) or made.get(StackedSearch)
        return self.run(
            SIDE_EFFECTS,
            *test.needs,
            task=getattr(test.settings, "task", test.settings),
            r1=made.get(R1),
            search=search and Search(task=search.task, strategy=search.strategy),
            **self.config.model_dump(include={"text", "passages"}),
        )

    def run(self, procedure: Procedure, *needs: Run, **fields: Any) -> Run:
        settings = procedure.settings(**fields)
        return Run(procedure, settings, 0, self._job(settings), self.data, needs)

    def _training(self, name: str) -> Run:
        teaching = self.config.teaching.changed(**TRAINED[name])
        return self.run(LEARN_R1, task=self._unasked, teaching=teaching)

    @property
    def _unasked(self) -> Sweep:
        """The held-out positions and their number bear on no search or training."""
        return self.config.task.changed(positions=None, limit=DEFAULT_QUESTIONS)

    def _job(self, settings: Settings) -> str:
        return "all" if self.config.few_jobs else f"cure-{digest(settings.model_dump())[:8]}"


def declare(config: Config, data: Path | None = None) -> dict[str, Cure]:
    """The base model first, then the chosen cures in the order of CURES."""
    runs, methods = _Runs(config, data), (BASE, *(m for m in CURES if m in config.methods))
    return {method: Cure(test := runs.test(method), runs.side_effects(test)) for method in methods}

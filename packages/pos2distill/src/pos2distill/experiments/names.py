"""From the names in a table's config to its sweeps, cures and runs."""

from dataclasses import dataclass

from pos2distill.experiments.config import Config, Fields, Scope
from pos2distill.experiments.procedures import FURTHER_TRAINED, REASON, ROPE, TRAINED, Analysis
from pos2distill.r2.settings import HopSweep, Reasoning
from posbias.cures.registry import Treatment
from posbias.errors import InputError, unknown
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.run import Procedure, Run
from posbias.experiments.runs.sweeps import Runs
from posbias.settings import validate
from posbias.tasks.task import DEFAULT_QUESTIONS

Cures = tuple[Treatment, ...]


@dataclass(frozen=True)
class Names:
    config: Config
    scope: Scope
    runs: Runs

    def methods(self, *usual: str, if_named: tuple[str, ...] = ()) -> tuple[str, ...]:
        known = usual + if_named
        for method in self.scope.methods or ():
            if method not in known:
                raise InputError(unknown("method", method, known))
        return self.scope.methods or usual

    def first(self, kind: str) -> str:
        """The first task under "retrieval" or "reasoning"."""
        if not (tasks := getattr(self.scope, kind)):
            raise InputError(f"give a task under {kind}")
        return next(iter(tasks))

    @property
    def first_retrieval(self) -> tuple[str, str]:
        """The first model, and the first retrieval task."""
        return self.scope.models[0], self.first("retrieval")

    def cures(self, model: str, task: str, method: str = "Pos2Distill", **changes: object) -> Cures:
        """`method` is "base", "PEAR", a training, a key of ROPE, or the label of a user's own."""
        sweep = self._sweep(model, self.scope.train_on.get(task, task))
        if method in (trainings := TRAINED | FURTHER_TRAINED):
            teaching = (self.scope.r1 or self.config.r1).changed(**trainings[method] | changes)
            name = {"SFT": "sft", "Anchored SFT": "anchored-sft"}.get(method, "pos2distill")
            return (Treatment.of(name, sweep, teaching=teaching),)
        if method in ROPE:
            return (Treatment.among(ROPE[method], sweep, {"routers": self.config.routers}),)
        if method == "PEAR":
            return (Treatment.of("pear", sweep, **dict(self.config.pear)),)
        return () if method == "base" else self.config.own_cure(method, sweep)

    def r2(self, model: str, task: str, **changes: object) -> Cures:
        source = self.scope.train_on.get(task, task)
        hops = self._hops(model, source, placements=(), limit=DEFAULT_QUESTIONS)
        sweep, teaching = validate(Sweep, self._model(model)), self.config.r2.changed(**changes)
        return (Treatment.of("pos2distill-r2", sweep, hops=hops, teaching=teaching),)

    def retrieve(self, model: str, task: str, cures: Cures = ()) -> Run:
        return self.runs.sweep(self._sweep(model, task), *cures)

    def by_method(self, model: str, task: str, method: str) -> Run:
        if method == "PEAR" and method in self.config.checkpoints:
            return self.retrieve(method, task)
        return self.retrieve(model, task, self.cures(model, task, method))

    def reason(self, model: str, task: str, cures: Cures = (), **changes: object) -> Run:
        hops = self._hops(model, task, **changes, train_data=None)
        return self.runs.run(REASON, Reasoning(task=hops, cures=cures))

    def analyse(self, procedure: Procedure, model: str, task: str, cures: Cures = ()) -> Run:
        sweep, questions = self._sweep(model, task), self.config.analysed_questions
        return self.runs.run(procedure, Analysis(task=sweep, cures=cures, questions=questions))

    def _model(self, name: str) -> Fields:
        return (self.config.models | self.config.checkpoints)[name]

    def _sweep(self, model: str, task: str) -> Sweep:
        """A file is tested whole only if its task says so, and nothing trains on it."""
        sweep = validate(Sweep, self._model(model) | self.scope.retrieval[task])
        asks_for_all = self.scope.retrieval[task].get("test_split_only") is False
        trains_on_it = self.scope.train_on.get(task, task) == task and self.scope.methods != (
            "base",
        )
        whole = asks_for_all and not trains_on_it
        return sweep.changed(test_split_only=sweep.task_name != "kv" and not whole)

    def _hops(self, model: str, task: str, **changes: object) -> HopSweep:
        return validate(HopSweep, self._model(model) | self.scope.reasoning[task] | changes)

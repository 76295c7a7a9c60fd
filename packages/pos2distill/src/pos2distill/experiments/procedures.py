"""The kinds of run, and how each test is tied to the training before it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pos2distill.experiments import costs
from pos2distill.experiments.config import Config, Fields, Scope
from pos2distill.lessons import R1, R2
from pos2distill.r2.settings import HopSweep
from pos2distill.runs.settings import Analysis, Reasoning, Retrieval
from posbias.errors import InputError, unknown
from posbias.experiments.runs import Procedure, Run
from posbias.experiments.work import Work
from posbias.files import digest
from posbias.probe.procedures import sweep_inputs, sweep_run
from posbias.probe.settings import DEFAULT_QUESTIONS, Sweep
from posbias.settings import Settings, validate

PLAIN = {"align": False, "anchor": 0}
TRAINED: dict[str, dict[str, Any]] = {
    "SFT": {"target": "gold", **PLAIN},
    "SeqKD": {"target": "response", **PLAIN},
    "KL": PLAIN,
    "KL+Align": {"anchor": 0},
    "Pos2Distill": {},
}
ROPE = {"PI": "pi", "Ms-PoE": "ms-poe", "Attention Buckets": "buckets", "MoICE": "moice"}


def _procedure(
    name: str, function: str, settings: type[Settings], work: Callable[[Any], Work]
) -> Procedure:
    return Procedure(
        f"pos2distill.{name}",
        f"pos2distill.runs.{function}",
        settings,
        lambda settings, data: sweep_inputs(settings.task, data),
        work,
        "pos2distill.runs.checking:check",
    )


LEARN_R1 = _procedure("r1", "learning:learn_all", R1, costs.of_lesson)
LEARN_R2 = _procedure("r2", "learning:learn_all", R2, costs.of_lesson)
RETRIEVE = _procedure("retrieval", "testing:retrieve_all", Retrieval, costs.of_test)
REASON = _procedure("reasoning", "testing:reason_all", Reasoning, costs.of_test)
DIVERGENCE = _procedure("divergence", "analysing:diverge_all", Analysis, costs.of_analysis)
ATTENTION = _procedure("attention", "analysing:look_all", Analysis, costs.of_analysis)
PERPLEXITY = _procedure("perplexity", "analysing:surprise_all", Analysis, costs.of_perplexity)


@dataclass(frozen=True)
class Runs:
    """Of one table. Models and tasks are given by their names."""

    config: Config
    scope: Scope
    data: Path | None

    def methods(self, *all_of_them: str) -> tuple[str, ...]:
        for method in self.scope.methods or ():
            if method not in all_of_them:
                raise InputError(unknown("method", method, all_of_them))
        return self.scope.methods or all_of_them

    def first(self, kind: str) -> str:
        """The first task under "retrieval" or "reasoning"."""
        if not (tasks := getattr(self.scope, kind)):
            raise InputError(f"give a task under {kind}")
        return next(iter(tasks))

    def sweep(self, model: str, task: str) -> Sweep:
        sweep = validate(Sweep, self._model(model) | self.scope.retrieval[task])
        return sweep.changed(test_split_only=bool(sweep.data))

    def hop_sweep(self, model: str, task: str, **changes: Any) -> HopSweep:
        return validate(HopSweep, self._model(model) | self.scope.reasoning[task] | changes)

    def r1(self, model: str, task: str, method: str = "Pos2Distill", **changes: Any) -> Run:
        # The held-out positions and their number do not bear on the training.
        sweep = self.sweep(model, self.scope.train_on.get(task, task))
        sweep = sweep.changed(positions=None, limit=DEFAULT_QUESTIONS)
        teaching = self.config.r1.changed(**TRAINED[method] | changes)
        return self._run(LEARN_R1, R1(task=sweep, teaching=teaching))

    def r2(self, model: str, task: str, **changes: Any) -> Run:
        source = self.scope.train_on.get(task, task)
        sweep = self.hop_sweep(model, source, placements=(), limit=DEFAULT_QUESTIONS)
        return self._run(LEARN_R2, R2(task=sweep, teaching=self.config.r2.changed(**changes)))

    def retrieve(self, model: str, task: str, training: Run | None = None) -> Run:
        sweep = self.sweep(model, task)
        return self._test(RETRIEVE, training, task=sweep) if training else self._sweep(sweep)

    def by_method(self, model: str, task: str, method: str) -> Run:
        """`method` is "base", or a key of TRAINED or ROPE."""
        if method not in ROPE:
            return self.retrieve(
                model, task, None if method == "base" else self.r1(model, task, method)
            )
        routers = self.config.routers if method == "MoICE" else None
        return self._sweep(self.sweep(model, task).changed(method=ROPE[method], routers=routers))

    def reason(self, model: str, task: str, training: Run | None = None, **changes: Any) -> Run:
        sweep = self.hop_sweep(model, task, **changes, train_data=None)
        return self._test(REASON, training, task=sweep)

    def analyse(
        self, procedure: Procedure, model: str, task: str, training: Run | None = None
    ) -> Run:
        sizes = {"task": self.sweep(model, task), "questions": self.config.analysed_questions}
        return self._test(procedure, training, **sizes)

    def _model(self, name: str) -> Fields:
        return (self.config.models | self.config.checkpoints)[name]

    def _sweep(self, sweep: Sweep) -> Run:
        routers_job = "train" if self.config.few_jobs else None
        return sweep_run(sweep, self._job("test", sweep), self.data, routers_job)

    def _test(self, procedure: Procedure, training: Run | None, **fields: Any) -> Run:
        if training is None:
            return self._run(procedure, procedure.settings(**fields))
        fields["r1" if training.procedure is LEARN_R1 else "r2"] = training.settings
        return self._run(procedure, procedure.settings(**fields), training)

    def _run(self, procedure: Procedure, settings: Settings, *needs: Run) -> Run:
        kind = "train" if procedure in (LEARN_R1, LEARN_R2) else "test"
        return Run(procedure, settings, 0, self._job(kind, settings), self.data, needs)

    def _job(self, kind: str, settings: Settings) -> str:
        return kind if self.config.few_jobs else f"{kind}-{digest(settings.model_dump())[:8]}"

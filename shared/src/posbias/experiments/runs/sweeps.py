"""The three runs behind every table of cures: a plain sweep, a fit, and a sweep under cures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from random import Random
from typing import Any

from pydantic import Field

from posbias.cures.registry import CURES, Treatment, chain_label, chain_of
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.experiments.runs.run import Procedure, Result, Run, S
from posbias.files import digest
from posbias.models.identity import model_fingerprint
from posbias.settings import Settings
from posbias.tasks.scorers import SCORERS
from posbias.tasks.sources import data_sets, fingerprint
from posbias.tasks.task import TASKS, TaskSettings, choose_positions, questions_digest


class UnderCures(Settings):
    """The base of the settings of any run on a cured model. Each cure is fitted on those before."""

    cures: tuple[Treatment, ...] = ()

    @property
    def effort(self) -> float:
        return prod(CURES.load(treatment.name).effort for treatment in self.cures)


class CuredSweep(UnderCures):
    task: Sweep


class CuredTest(CuredSweep):
    # By default a trained model gets the questions of seed 0, so that its seeds differ by training
    # alone. With this it gets those that the base model gets under the run's seed.
    questions_follow_seed: bool = False


class WithOwnCures(Settings):
    """The base of a paper's config that takes further cures, as rows beside its baselines."""

    # By name, each with its options, as in {"my_file.py:MyCure": {}}.
    cures: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @property
    def own_labels(self) -> list[str]:
        """An installed cure may already have a row, with the paper's options."""
        return [chain_label(name) + ("" if ":" in name else " (added)") for name in self.cures]

    def own_cure(self, label: str, sweep: Sweep) -> tuple[Treatment, ...]:
        name = list(self.cures)[self.own_labels.index(label)]
        return chain_of(name, sweep, self.cures[name], {})


def procedure(
    name: str,
    function: str,
    settings: type[S],
    work: Callable[[S], Work],
    check: str | None = "posbias.experiments.runs.checking:check_test",
    rehearsal: Callable[[S], Result] | None = None,
) -> Procedure[S]:
    """Of a run on one model. Its inputs are the model and the data sets that its `work` names."""

    def inputs(given: S, data: Path | None) -> dict[str, str]:
        named = work(given)
        files = {name: fingerprint(name, data) for name in named.data_sets}
        sweep = getattr(given, "task", given)
        if isinstance(sweep, Sweep) and ":" in sweep.task_name and not sweep.data:
            # A user's task may read a file of its own. Only the same settings ask the same.
            name = f"questions {digest(TaskSettings.part_of(sweep).model_dump())}"
            files[name] = questions_digest(sweep)
        if getattr(getattr(given, "task", given), "answered_by", None):
            return files
        return {"model": model_fingerprint(str(named.model), named.revision), **files}

    def cured_work(given: S) -> Work:
        copies = (costs.CACHE_COPIES.get(treatment.name, 1) for treatment in _treatments(given))
        return replace(work(given), cache_copies=max(copies, default=1))

    return Procedure(name, function, settings, inputs, cured_work, check, _code, rehearsal)


def _treatments(settings: Settings) -> tuple[Treatment, ...]:
    return (*getattr(settings, "cures", ()), *getattr(settings, "rivals", ()))


def _code(settings: Settings) -> list[str]:
    """That of this run's task and cures, and of no other."""
    sweep = getattr(settings, "task", settings)
    cures = _treatments(settings)
    code = [CURES.code(treatment.name) for treatment in cures]
    if isinstance(sweep, Sweep):
        code.append(TASKS.code(sweep.task_name))
        code += [SCORERS.code(sweep.scorer)] if sweep.scorer else []
    return code


def _fit_work(settings: CuredSweep) -> Work:
    work = (cure := settings.cures[-1].cure).work(settings.task)
    return replace(work, data_sets=tuple(dict.fromkeys([*work.data_sets, *data_sets(cure)])))


def coin_flips(settings: Settings, columns: Iterable[object], questions: int) -> dict[str, str]:
    """For a `rehearsal`: the noisiest that answers can be. They are never stored or shown.

    A "1" or "0" for each question, by column. Other settings get other flips.
    """
    random = Random(settings.model_dump_json())
    return {str(column): "".join(random.choices("01", k=questions)) for column in columns}


def _rehearse_test(settings: Sweep | CuredSweep) -> Result:
    sweep = settings if isinstance(settings, Sweep) else settings.task
    positions = sweep.positions or choose_positions(None, costs.item_count(sweep))
    return {"correct": coin_flips(settings, sorted(positions), costs.question_count(sweep))}


_WORKERS = "posbias.experiments.runs.workers"
SWEEP = procedure(
    "posbias.sweep", f"{_WORKERS}:run_test", Sweep, costs.sweep_work, rehearsal=_rehearse_test
)
CURED = procedure(
    "posbias.cured",
    f"{_WORKERS}:run_test",
    CuredTest,
    lambda settings: costs.sweep_work(settings.task, settings.effort),
    rehearsal=_rehearse_test,
)
FIT = procedure(  # of the last of its cures
    "posbias.fit",
    f"{_WORKERS}:run_fit",
    CuredSweep,
    _fit_work,
    "posbias.experiments.runs.checking:check_fit",
)


def is_only_values(run: Run) -> bool:
    """A fit that leaves no file, as a search for scales, so that its record is the whole of it."""
    is_fit = run.procedure is FIT and not run.work.recipe
    return is_fit and not _treatments(run.settings)[-1].cure.files


@dataclass(frozen=True)
class Runs:
    """Declares runs. Two tables that declare the same run share it."""

    data: Path | None = None  # the user's data folder
    one_job: bool = False  # for runs so short that starting Python counts
    seed: int = 0

    def run(self, procedure: Procedure, settings: Settings, *needs: Run) -> Run:
        """The fits of its cures come first among its needs."""
        cures = getattr(settings, "cures", ())
        fits = self.fits(cures[:-1] if procedure is FIT else cures)
        kind = procedure.name.rpartition(".")[2]
        job = "all" if self.one_job else f"{kind}-{digest([settings.model_dump(), self.seed])[:8]}"
        return Run(procedure, settings, self.seed, job, self.data, (*fits, *needs))

    def fits(self, cures: Sequence[Treatment]) -> list[Run]:
        return [
            self.run(FIT, CuredSweep(task=treatment.fitted_on, cures=tuple(cures[:count])))
            for count, treatment in enumerate(cures, 1)
            if treatment.fitted_on
        ]

    def sweep(self, task: Sweep, *cures: Treatment, questions_follow_seed: bool = False) -> Run:
        if not cures:
            return self.run(SWEEP, task)
        test = CuredTest(task=task, cures=cures, questions_follow_seed=questions_follow_seed)
        return self.run(CURED, test)

"""The kinds of run, and how each is tied to the search whose scales it uses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lpes.experiments import costs
from lpes.experiments.config import Config
from lpes.runs.settings import Analysis, Benchmark, Scaled, Timing
from lpes.search.settings import Search
from posbias.backends.identity import model_fingerprint
from posbias.data.sources import fingerprint
from posbias.experiments.runs import Procedure, Run
from posbias.files import digest
from posbias.probe.procedures import routers_run, sweep_inputs, sweep_run
from posbias.probe.settings import DEFAULT_QUESTIONS, Sweep
from posbias.settings import Settings

METHODS = {
    "base": "base",
    "PI": "pi",
    "Attention Buckets": "buckets",
    "Ms-PoE": "ms-poe",
    "MoICE": "moice",
    "LPES": "lpes",
}


def _task_inputs(settings: Search | Scaled, data: Path | None) -> dict[str, str]:
    return sweep_inputs(settings.task, data)


def _benchmark_inputs(settings: Benchmark, data: Path | None) -> dict[str, str]:
    inputs = {"model": model_fingerprint(settings.model, settings.revision)}
    if settings.suite != "general" and not settings.stand_in:
        inputs["data"] = fingerprint(f"{settings.suite}-{settings.task}", data)
    return inputs


def _procedure(name: str, function: str, settings: type[Settings], work: Any) -> Procedure:
    inputs: Any = _benchmark_inputs if settings is Benchmark else _task_inputs
    check = "lpes.runs.checking:check"
    return Procedure(f"lpes.{name}", f"lpes.runs.{function}", settings, inputs, work, check)


SEARCH = _procedure("search", "searching:search_all", Search, costs.of_search)
HELD_OUT = _procedure("sweep", "held_out:sweep_all", Scaled, costs.of_sweep)
TIMING = _procedure("timing", "analysing:time_all", Timing, costs.of_timing)
SIMILARITY = _procedure("similarity", "analysing:compare_all", Analysis, costs.of_analysis)
ATTENTION = _procedure("attention", "analysing:look_all", Analysis, costs.of_analysis)
LONG_TASK = _procedure("long", "long_tasks:answer_all", Benchmark, costs.of_benchmark)
GENERAL = _procedure("general", "general:examine_all", Benchmark, costs.of_benchmark)


@dataclass(frozen=True)
class Runs:
    config: Config
    data: Path | None

    def search(self, task: Sweep, **changes: Any) -> Run:
        # The held-out positions and their number do not bear on the search.
        task = task.changed(positions=None, limit=DEFAULT_QUESTIONS)
        return self._run(
            SEARCH, Search(task=task, strategy=self.config.strategy.changed(**changes))
        )

    def scaled(self, task: Sweep, search: Run) -> Run:
        return self._run(HELD_OUT, _tied(Scaled, search, task=task), search)

    def method(self, task: Sweep, name: str) -> Run:
        """One of METHODS' values."""
        if name == "lpes":
            return self.scaled(task, self.search(task))
        sweep = task if name == "base" else self._under(task, name)
        return sweep_run(sweep, self._job("sweep", sweep), self.data, self._routers_job)

    def analysis(self, procedure: Procedure, task: Sweep) -> Run:
        search, prompts = self.search(task), self.config.analysed_prompts
        return self._run(procedure, _tied(Analysis, search, task=task, prompts=prompts), search)

    def timing(self, task: Sweep) -> Run:
        search, routed = self.search(task), self._under(task, "moice")
        sizes = {"prompts": self.config.analysed_prompts, "new_tokens": self.config.timed_tokens}
        routers = routers_run(routed, self.data, self._routers_job)
        return self._run(TIMING, _tied(Timing, search, task=routed, **sizes), search, routers)

    def benchmark(self, suite: str, name: str, task: Sweep, scaled: bool) -> Run:
        """With the scales found on `task`, or with none."""
        needs = (self.search(task),) * scaled
        given = task.model_dump(include={"model", "revision", "dtype"})
        given |= {**dict(self.config.benchmarks), "suite": suite, "task": name}
        settings = Benchmark.model_validate(
            given | {"search": needs[0].settings if needs else None}
        )
        return self._run(GENERAL if suite == "general" else LONG_TASK, settings, *needs)

    def _under(self, task: Sweep, method: str) -> Sweep:
        return task.changed(
            method=method, routers=self.config.routers if method == "moice" else None
        )

    def _run(self, procedure: Procedure, settings: Settings, *needs: Run) -> Run:
        job = self._job(procedure.name.removeprefix("lpes."), settings)
        return Run(procedure, settings, 0, job, self.data, needs)

    def _job(self, kind: str, settings: Settings) -> str:
        if self.config.few_jobs:
            return kind if kind in ("search", "sweep") else "others"
        return f"{kind}-{digest(settings.model_dump())[:6]}"

    @property
    def _routers_job(self) -> str | None:
        return "search" if self.config.few_jobs else None


def _tied(kind: type[Scaled], search: Run, **fields: Any) -> Scaled:
    return kind.model_validate({"search": search.settings, **fields})

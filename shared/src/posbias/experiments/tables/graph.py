"""What the Snakefile asks: which files a scale makes, from which jobs, and what should rerun."""

from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Protocol

from posbias.errors import InputError, unknown
from posbias.experiments.runs.code_digest import code_digest
from posbias.experiments.runs.placement import Placement
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.scales import SCALES, Scale, load_scale, scale_names, study_entries
from posbias.files import digest
from posbias.settings import validate


class _Options(Placement):
    scale: str = "quick"
    data: Path | None = None


class Wildcards(Protocol):
    """Snakemake's. Each rule has only those of its own output."""

    scale: str
    package: str
    name: str
    job: str


class Graph:
    def __init__(self, config: Mapping[str, object]) -> None:
        options = validate(_Options, config, lambda keys: "--config")
        self._data = options.data
        self._placement = options
        self.local_gpus = options.local_gpus
        self.check_machine = options.check_machine
        self.scale = load_scale(options.scale, options.data)
        others = [name for name in scale_names() if name != self.scale.name]
        self.scales = {name: load_scale(name, options.data) for name in others}
        self.scales[self.scale.name] = self.scale

    def pattern(self, kind: str) -> str:
        """A wildcard constraint for "scales", "tables" or "figures"."""
        if kind == "scales":
            return "|".join(self.scales)
        # One paper's figure7 is a table and another's is not, so a name looks back at its folder.
        plans = [pair for scale in self.scales.values() for pair in scale.plans.items()]
        names = {f"(?<=/{name}/){o.name}" for name, plan in plans for o in getattr(plan, kind)}
        return "|".join(sorted(names)) or "$^"

    def options(self, at: Wildcards | None = None) -> list[str]:
        scale = self.scales[at.scale] if at else self.scale
        built_in = scale.file.parent == SCALES
        data = ["--data", str(self._data)] if self._data else []
        return ["--scale", scale.name if built_in else str(scale.file), *data]

    def threads(self, at: Wildcards, cores: int) -> int:
        if self.local_gpus and (gpus := self.resource("gpu")(at, 1)):
            return max(1, cores * int(gpus) // self.local_gpus)
        return max(1, cores // len(set(self.scales[at.scale].jobs.values())))

    def resource(self, name: str) -> Callable[[Wildcards, int], int | str | None]:
        """Snakemake leaves out a resource that is None."""
        return lambda at, attempt: self._placement.resources(self._runs(at), attempt).get(name)

    def priority(self, at: Wildcards) -> int:
        """Tests go before further trainings, so that few models lie on the disk at once."""
        is_test = any(run.needs for run in self._runs(at))
        return self.scales[at.scale].priorities.get((at.package, at.job), int(is_test))

    def job_keys(self, at: Wildcards) -> str:
        """A training's job also runs again for a new test, since its model may be gone."""
        scale = self.scales[at.scale]
        runs = self._runs(at)
        users = [user for run in runs if run.work.recipe for user in scale.users(run)]
        return digest([run.key_if_known for run in runs + users])

    def _runs(self, at: Wildcards) -> list[Run]:
        return self.scales[at.scale].runs_of_job(at.package, at.job)

    def jobs_of_output(self, at: Wildcards) -> list[str]:
        plan = self.scales[at.scale].plan(at.package)
        if at.name not in plan.outputs:
            raise InputError(unknown(f"table of {at.package} at {at.scale}", at.name, plan.outputs))
        return sorted(self._job_files(at, plan.outputs[at.name].runs))

    def jobs_before(self, at: Wildcards) -> list[str]:
        """Those of the runs that this job's runs need."""
        own = self._runs(at)
        needs = [need for run in own for need in run.needs]
        return sorted(self._job_files(at, needs) - self._job_files(at, own))

    def _job_files(self, at: Wildcards, runs: list[Run]) -> set[str]:
        jobs = self.scales[at.scale].jobs
        found = (jobs[run.identity] for run in runs)
        return {f"results/{at.scale}/{package}/jobs/{job}.txt" for package, job in found}

    def output_recipe(self, at: Wildcards) -> str:
        """Changes with the output's runs, the paper's values, or the code that tabulates."""
        scale = self.scales[at.scale]
        rows = scale.plan(at.package).outputs[at.name].rows
        keys = {row: [run.key_if_known for run in runs] for row, runs in rows.items()}
        return digest(
            [keys, _study_digest(scale, at.package), code_digest("posbias.reports.outputs")]
        )

    def outputs(self, at: Wildcards | None = None) -> list[str]:
        scale = self.scales[at.scale] if at else self.scale
        plans = scale.plans.items()
        return [f"results/{scale.name}/{p}/{n}.csv" for p, plan in plans for n in plan.outputs]

    def report_recipe(self, at: Wildcards) -> str:
        scale = self.scales[at.scale]
        pages = Path(str(files("posbias.reports") / "templates"))
        return digest(
            [
                [_study_digest(scale, package) for package in scale.studies],
                [run.key_if_known for plan in scale.plans.values() for run in plan.runs],
                [
                    path.read_text(encoding="utf-8")
                    for path in (scale.file, *sorted(pages.iterdir()))
                ],
                code_digest("posbias.reports.overview"),
            ]
        )


def _study_digest(scale: Scale, package: str) -> list[str]:
    paper = scale.papers.get(package)
    values = paper.reference.read_bytes().decode("latin-1") if paper and paper.reference else ""
    return [values, code_digest(study_entries()[package].module)]

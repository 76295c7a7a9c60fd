"""A scale's config file, the plans that the studies make of it, and a choice among them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import create_model

from posbias.errors import InputError, unknown
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.stand_ins import HasStandIns
from posbias.experiments.tables.declarations import Figure, Paper, Plan, Study, Table
from posbias.experiments.tables.ordering import cheapest_first
from posbias.files import check_format
from posbias.settings import Settings, validate
from posbias.yaml_files import read_yaml

FORMAT = 1
_BUNDLED = Path(__file__).with_name("scale_files")  # a wheel's copy of the checkout's folder
SCALES = _BUNDLED if _BUNDLED.is_dir() else Path(__file__).parents[5] / "config" / "scales"


class _Header(Settings):
    format: int
    description: str
    judge_claims: bool = True
    cheapest_first: bool = False  # the graph runs the tables' rows in the order of their cost


@dataclass(frozen=True)
class Scale:
    name: str
    file: Path
    description: str
    judge_claims: bool
    studies: dict[str, Study]  # by package
    plans: dict[str, Plan]  # empty for a package that has no section in the file
    configs: dict[str, Any]  # None for such a package
    data: Path | None
    cheapest_first: bool = False

    @property
    def papers(self) -> dict[str, Paper]:
        return {name: study for name, study in self.studies.items() if isinstance(study, Paper)}

    def plan(self, package: str) -> Plan:
        if package not in self.plans:
            raise InputError(unknown("package", package, self.plans))
        return self.plans[package]

    def changed(self, configs: Mapping[str, object], *words: str) -> "Scale":
        """With other sections for some packages, and `words` added to its name.

        So its tables never pass for this scale's.
        """
        plans = {name: self.studies[name].plan(own, self.data) for name, own in configs.items()}
        name = re.sub(r"[^\w.+-]", "-", "-".join([self.name, *words]))
        return replace(
            self, name=name, configs={**self.configs, **configs}, plans=self.plans | plans
        )

    def adapted(self, package: str, model: str | None, cures: Sequence[str]) -> "Scale":
        """With one package's tables on another model, or with rows for further cures."""
        config = self.configs[package]
        words = []
        if model:
            if not hasattr(config, "on_model"):
                raise InputError(f"the tables of {package} cannot run on another model")
            config = config.on_model(model)
            words.append(Path(model).name)
        if cures:
            if not hasattr(config, "cures"):
                raise InputError(f"the tables of {package} take no further cures")
            config = config.changed(cures={cure: {} for cure in cures} | config.cures)
            words += [cure.rpartition(":")[2] for cure in cures]
        return self.changed({package: config}, *words) if words else self

    @property
    def stand_ins(self) -> dict[str, HasStandIns]:
        """The sections that offer cheaper methods, with those in place."""
        configs = self.configs.items()
        return {name: own.with_stand_ins() for name, own in configs if isinstance(own, HasStandIns)}

    def with_stand_ins(self) -> "Scale":
        return self.changed(self.stand_ins, "stand-ins")

    def job_of(self, run: Run, package: str) -> tuple[str, str]:
        """A seed that this scale does not declare gets a job of its own."""
        return self.jobs.get(run.identity, (package, f"{run.job}-seed{run.seed}"))

    @cached_property
    def jobs(self) -> dict[tuple[str, int], tuple[str, str]]:
        """A run's setup and seed → its package and job. Of two that declare it, the first."""
        plans = reversed(self.plans.items())
        return {r.identity: (package, r.job) for package, plan in plans for r in plan.runs}

    @cached_property
    def runs_by_job(self) -> dict[tuple[str, str], list[Run]]:
        found = defaultdict(list)
        for package, plan in self.plans.items():
            for run in plan.runs:
                if self.jobs[run.identity] == (package, run.job):
                    found[package, run.job].append(run)
        return dict(found)

    @cached_property
    def priorities(self) -> dict[tuple[str, str], int]:
        """Of the jobs, if the cheapest rows are to come first. A higher one starts earlier."""
        rows = cheapest_first(self.plans).values() if self.cheapest_first else ()
        runs = reversed(list(chain.from_iterable(rows)))
        return {self.jobs[run.identity]: number for number, run in enumerate(runs, 2)}

    def runs_of_job(self, package: str, job: str) -> list[Run]:
        if (package, job) not in self.runs_by_job:
            raise InputError(f"{package} has no job {job!r} at the {self.name} scale")
        return self.runs_by_job[package, job]

    def users(self, run: Run) -> list[Run]:
        """The runs of any package that need this one."""
        return self._users.get(run.identity, [])

    @cached_property
    def _users(self) -> dict[tuple[str, int], list[Run]]:
        found = defaultdict(list)
        for run in chain.from_iterable(self.runs_by_job.values()):
            for need in run.needs:
                found[need.identity].append(run)
        return found


@cache
def study_entries() -> dict[str, EntryPoint]:
    """Studies announce themselves, so posbias imports none by name.

    Of two that declare a run, the first gets its job. So the plain sweeps come first, and the
    comparison of the papers' methods last.
    """
    entries = entry_points(group="posbias.papers")
    places = {"posbias": -1, "position_bias": 1}
    return {e.name: e for e in sorted(entries, key=lambda e: (places.get(e.name, 0), e.name))}


def scale_names() -> list[str]:
    return sorted(path.stem for path in SCALES.glob("*.yaml"))


def load_scale(scale: str, data: Path | None = None, only: Collection[str] = ()) -> Scale:
    """`scale` is a built-in name, or the path of a YAML file whose stem then names it.

    With `only`, no other package is imported, and no other section is checked or planned.
    """
    path = Path(scale)
    if path.suffix not in (".yaml", ".yml"):
        if scale not in scale_names():
            raise InputError(unknown("scale", scale, scale_names()))
        path = SCALES / f"{scale}.yaml"
    if path.stem in ("all", "logs", "published", "runs") or not re.fullmatch(r"[\w-]+", path.stem):
        raise InputError(f"{path}: {path.stem!r} cannot name a results folder; rename the file")
    if data is not None and not data.is_dir():
        raise InputError(f"{data}: no such data folder")

    content, locate = read_yaml(path)
    check_format(path, content.setdefault("format", 1), FORMAT)
    entries = study_entries()
    for name in only:
        if name not in entries:
            raise InputError(unknown("package", name, entries))
    studies = {name: entry.load() for name, entry in entries.items() if not only or name in only}
    sections: dict[str, Any] = {
        name: (studies[name].config | None if name in studies else object, None) for name in entries
    }
    config = validate(create_model("Scale", __base__=_Header, **sections), content, locate)
    configs = {name: getattr(config, name) for name in studies}
    plans = {}
    for name, section in configs.items():
        try:
            plans[name] = Plan() if section is None else studies[name].plan(section, data)
        except InputError as error:
            raise InputError(f"{locate((name,))}: {error}") from None
    header = (config.description, config.judge_claims)
    return Scale(path.stem, path, *header, studies, plans, configs, data, config.cheapest_first)


@dataclass(frozen=True)
class Selection:
    """What `--row` and `--seeds` choose, for `plan` and `reproduce` alike."""

    row_texts: Sequence[str] = ()  # a row is chosen if its label holds one of these. Empty: all
    seeds: Sequence[int] = ()  # in place of every run's own. Empty: the scale's

    def of(self, plans: Mapping[str, Plan]) -> dict[str, Plan]:
        """The same plans with only the chosen rows and seeds. Each text must name some row."""
        outputs = [output for plan in plans.values() for output in plan.outputs.values()]
        labels = dict.fromkeys(label for output in outputs for label in output.rows)
        for text in self.row_texts:
            if not any(text in label for label in labels):
                raise InputError(unknown("row", text, labels))
        return {
            package: plan.holding([self._narrowed(output) for output in plan.outputs.values()])
            for package, plan in plans.items()
        }

    def _narrowed(self, output: Table | Figure) -> Table | Figure:
        rows = {
            label: self.seeded(runs)
            for label, runs in output.rows.items()
            if not self.row_texts or any(text in label for text in self.row_texts)
        }
        return replace(output, rows=rows)

    def seeded(self, runs: Sequence[Run]) -> Sequence[Run]:
        if not self.seeds:
            return runs
        by_setup = {run.setup: run for run in runs}
        return [run.seeded(seed) for run in by_setup.values() for seed in dict.fromkeys(self.seeds)]

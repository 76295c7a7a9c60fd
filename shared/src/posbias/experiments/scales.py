"""A scale's config file, and the plans that the installed papers make of it."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from pydantic import create_model

from posbias.errors import InputError, unknown
from posbias.experiments.declarations import Paper, Plan
from posbias.experiments.runs import Run
from posbias.files import check_format
from posbias.settings import Settings, validate
from posbias.yaml_files import read_yaml

FORMAT = 1
_BUNDLED = Path(__file__).with_name("scale_files")  # a wheel's copy of the checkout's folder
SCALES = _BUNDLED if _BUNDLED.is_dir() else Path(__file__).parents[4] / "config" / "scales"


class _Header(Settings):
    format: int
    description: str
    judge_claims: bool = True


@dataclass(frozen=True)
class Scale:
    name: str
    file: Path
    description: str
    judge_claims: bool
    papers: dict[str, Paper]
    plans: dict[str, Plan]  # empty for a package that has no section in the file

    def plan(self, package: str) -> Plan:
        if package not in self.plans:
            raise InputError(unknown("package", package, self.plans))
        return self.plans[package]

    @cached_property
    def jobs(self) -> dict[tuple[str, int], tuple[str, str]]:
        """A run's setup and seed → its package and job. Of two that declare it, the first."""
        plans = reversed(self.plans.items())
        return {(r.setup, r.seed): (package, r.job) for package, plan in plans for r in plan.runs}

    def runs_of_job(self, package: str, job: str) -> list[Run]:
        runs = self.plan(package).runs
        return [run for run in runs if self.jobs[run.setup, run.seed] == (package, job)]


@cache
def paper_entries() -> dict[str, EntryPoint]:
    """Papers announce themselves, so posbias imports none by name. Its own sweeps come first."""
    entries = entry_points(group="posbias.papers")
    return {e.name: e for e in sorted(entries, key=lambda e: (e.name != "posbias", e.name))}


def scale_names() -> list[str]:
    return sorted(path.stem for path in SCALES.glob("*.yaml"))


def load_scale(scale: str, data: Path | None = None) -> Scale:
    """`scale` is a built-in name, or the path of a YAML file whose stem then names it."""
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
    papers = {name: entry.load() for name, entry in paper_entries().items()}
    sections: dict[str, Any] = {name: (p.config | None, None) for name, p in papers.items()}
    config = validate(create_model("Scale", __base__=_Header, **sections), content, locate)
    plans = {}
    for name, paper in papers.items():
        section = getattr(config, name)
        try:
            plans[name] = Plan() if section is None else paper.plan(section, data)
        except InputError as error:
            raise InputError(f"{locate((name,))}: {error}") from None
    return Scale(path.stem, path, config.description, config.judge_claims, papers, plans)

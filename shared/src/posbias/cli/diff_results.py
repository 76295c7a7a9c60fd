"""`posbias diff` on the papers' tables. Each comparison returns what `--strict` fails for."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from posbias.cli.diff import COMMAND
from posbias.errors import InputError
from posbias.experiments.runs.store import RunStore
from posbias.experiments.tables.agreement import beyond_chance
from posbias.experiments.tables.comparison import CellsByPackage, Comparison, compare_all
from posbias.experiments.tables.published import BySettings
from posbias.experiments.tables.scales import Scale, load_scale, scale_names
from posbias.experiments.tables.value_comparison import compare_two, compare_values, results_of
from posbias.experiments.tables.value_files import Results, read_values
from posbias.experiments.tables.verdicts import COMPARED
from posbias.output_folder import owning
from posbias.reports.against_published import compare_with_published
from posbias.reports.overview import write_overview
from posbias.reports.text_tables import counts_in_words
from posbias.reports.two_results import write_two_results

DEFAULT_SCALE = "quick"
PAPERS_SCALE = "paper"  # its tables are those that a file of values may name


class AssessedRuns(NamedTuple):
    scale: Scale
    comparisons: list[Comparison]


def own_runs_against_papers(
    scale: str, data: Path | None, results: Path, out: Path | None
) -> list[str]:
    """Those that today's code and inputs have finished, as the graph counts them."""
    loaded = load_scale(scale, data)
    comparisons = compare_all(loaded, RunStore(results).lookup)
    folder = out or results / loaded.name
    with owning(out, COMMAND) if out else nullcontext():
        print(write_overview(folder, loaded, comparisons))
        print(compare_with_published(results, loaded, comparisons, folder))
    print(f"Report: {folder / 'report.html'}")
    return _faults_against_papers(comparisons)


def against_papers(path: Path, out: Path, scale: str, data: Path | None) -> list[str]:
    found = _open(path, scale, data)
    source = None
    if isinstance(found, Path):
        source = str(found)
        papers = load_scale(PAPERS_SCALE)
        values = read_values(found, papers)
        packages = [package for package in papers.studies if values.of(package)]
        found = AssessedRuns(papers, [compare_values(papers, p, values, source) for p in packages])
    with owning(out, COMMAND):
        print(write_overview(out, found.scale, found.comparisons, source))
    print(f"Report: {out / 'report.html'}")
    return _faults_against_papers(found.comparisons)


def against_each_other(a: Path, b: Path, out: Path, scale: str, data: Path | None) -> list[str]:
    opened = (_open(path, scale, data) for path in (a, b))
    sides = [side if isinstance(side, Path) else results_of(side.comparisons) for side in opened]
    known = {at for side in sides if isinstance(side, Results) for at in side.cells}
    first, second = (
        read_values(side, load_scale(PAPERS_SCALE), known) if isinstance(side, Path) else side
        for side in sides
    )
    by_package = compare_two(first, second)
    with owning(out, COMMAND):
        print(write_two_results(out, str(a), str(b), by_package))
    print(f"Report: {out / 'report.html'}")
    return _faults_of_values(by_package, claims=Counter())


def _faults_against_papers(comparisons: Sequence[Comparison]) -> list[str]:
    cells = {comparison.study.package: comparison.cells for comparison in comparisons}
    claims = Counter(own.verdict for comparison in comparisons for own in comparison.tested)
    faults = _faults_of_values(cells, claims)
    for comparison in comparisons:
        for assessed in comparison.claims:
            if assessed.verdict == "fails":
                name = f"{comparison.study.package} claim {assessed.number}"
                faults.append(f"{name} fails: {assessed.claim.text} {assessed.subject}".rstrip())
    return faults


def _faults_of_values(by_package: CellsByPackage, claims: Counter[str]) -> list[str]:
    """Inconclusive is no pass. A value must match; if none was compared, a claim must hold."""
    cells = chain.from_iterable(by_package.values())
    values = Counter(cell.verdict for cell in cells if cell.verdict in COMPARED)
    faults = beyond_chance(by_package)
    if values and not values["matches"]:
        advice = ". cells.csv says what would decide each" if values["inconclusive"] else ""
        faults.append(f"no value matches: {counts_in_words(values)}{advice}")
    elif not values and not claims:
        faults.append("nothing was compared")
    elif not values and not claims["holds"]:
        faults.append(f"no value was compared, and no claim holds: {counts_in_words(claims)}")
    return faults


def _open(path: Path, scale: str, data: Path | None) -> AssessedRuns | Path:
    """Gives the path of a file of values, if there are no runs to assess.

    A folder may be a whole results folder, one scale's folder in it, or a published scale's.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return path
    name = path.resolve().name
    if scale == DEFAULT_SCALE and name in scale_names():
        scale = name
    loaded = load_scale(scale, data)
    records = _records_in(path)
    if not records and name == loaded.name:
        records = _records_in(path.resolve().parent)
    runs = BySettings(loaded, records)
    if runs.count:
        return AssessedRuns(loaded, compare_all(loaded, runs.lookup))
    if (path / "cells.csv").is_file():
        return path / "cells.csv"
    if not records:
        raise InputError(f"{path}: not a results folder, since it has no runs and no cells.csv")
    others = [own for own in scale_names() if BySettings(load_scale(own, data), records).count]
    advice = f"give --scale {' or '.join(others)}" if others else "give its file as --scale"
    raise InputError(f"{path}: holds no finished run of the {loaded.name} scale; {advice}")


def _records_in(folder: Path) -> list[Path]:
    stored = list(folder.glob("runs/[!.]*/record.json"))
    return stored or list(folder.glob("runs/*/*-seed*.json"))

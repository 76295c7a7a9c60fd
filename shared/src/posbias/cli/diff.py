"""`posbias diff`"""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from posbias.cli.options import RESULTS, DataFolder, ResultsFolder, ScaleOption
from posbias.console import FELL_SHORT
from posbias.errors import InputError
from posbias.output_folder import check_output, owning

if TYPE_CHECKING:
    from posbias.experiments.tables.comparison import CellsByPackage, Comparison

COMMAND = "posbias diff"
PAPERS_SCALE = "paper"  # its tables are those that a file of values may name


def diff(
    a: Annotated[
        Path | None,
        Argument(
            metavar="[A]",
            help="The new probe's folder, a results folder, or a CSV with "
            "package,table,row,column,metric,value,n. "
            "Default: the runs of --scale in --results.",
        ),
    ] = None,
    b: Annotated[
        Path | None,
        Argument(
            metavar="[B]", help="The old probe, or other results. Default: the papers' values."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(help="A new or empty folder for the table and the report.")
    ] = None,
    scale: ScaleOption = "quick",
    data: DataFolder = None,
    results: ResultsFolder = RESULTS,
    strict: Annotated[
        bool,
        Option(
            "--strict",
            help="Fail if the new probe is worse beyond noise, if a claim fails, "
            "if more values differ than chance explains, or if nothing was compared.",
        ),
    ] = False,
) -> None:
    """Compare two probes, or results with the papers or with other results, and write a report."""
    from posbias.reports.two_probes import is_probe

    if out:
        _check_out(out, [path for path in (a, b) if path])
    if any(path and is_probe(path) for path in (a, b)):
        if not (a and b):
            raise InputError(f"{a}: is a probe's folder, so give the old one too: diff NEW OLD")
        if _two_probes(a, b, out) and strict:
            raise Exit(FELL_SHORT)
        return
    if a is None:
        faults = _own_runs_against_papers(scale, data, results, out)
    elif out is None:
        raise InputError("give --out, a folder for cells.csv and the report")
    elif b is None:
        faults = _against_papers(a, out, scale, data)
    else:
        faults = _against_each_other(a, b, out, scale, data)
    if strict and faults:
        raise InputError("\n  ".join(["--strict fails:", *faults]))


def _check_out(out: Path, inputs: Sequence[Path]) -> None:
    for path in inputs:
        if path.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{path}: is read, and {out} would be written to; change --out")
    check_output(out, COMMAND, {})


def _two_probes(new: Path, old: Path, out: Path | None) -> list[str]:
    from posbias.reports.two_probes import two_probes_report

    report = two_probes_report(new, old)
    if out:
        with owning(out, COMMAND):
            print(report.write(out))
    else:
        print(f"{report.text}\nGive --out for a page with both curves.")
    return report.faults


def _own_runs_against_papers(
    scale: str, data: Path | None, results: Path, out: Path | None
) -> list[str]:
    """Those that today's code and inputs have finished, as the graph counts them."""
    from posbias.experiments.runs.store import RunStore
    from posbias.experiments.tables.comparison import compare_all
    from posbias.experiments.tables.scales import load_scale
    from posbias.reports.against_published import compare_with_published
    from posbias.reports.overview import write_overview

    loaded = load_scale(scale, data)
    comparisons = compare_all(loaded, RunStore(results).lookup)
    folder = out or results / loaded.name
    with owning(out, COMMAND) if out else nullcontext():
        print(write_overview(folder, loaded, comparisons))
        print(compare_with_published(results, loaded, comparisons, folder))
    print(f"Report: {folder / 'report.html'}")
    return _faults_against_papers(comparisons)


def _against_papers(path: Path, out: Path, scale: str, data: Path | None) -> list[str]:
    from posbias.experiments.tables.result_folders import AssessedRuns, open_results
    from posbias.experiments.tables.scales import load_scale
    from posbias.experiments.tables.value_comparison import compare_values
    from posbias.experiments.tables.value_files import read_values
    from posbias.reports.overview import write_overview

    found = open_results(path, scale, data)
    source = None
    if not isinstance(found, AssessedRuns):
        source = str(found)
        papers = load_scale(PAPERS_SCALE)
        values = read_values(found, papers)
        packages = [package for package in papers.studies if values.of(package)]
        found = AssessedRuns(papers, [compare_values(papers, p, values, source) for p in packages])
    with owning(out, COMMAND):
        print(write_overview(out, found.scale, found.comparisons, source))
    print(f"Report: {out / 'report.html'}")
    return _faults_against_papers(found.comparisons)


def _against_each_other(a: Path, b: Path, out: Path, scale: str, data: Path | None) -> list[str]:
    from posbias.experiments.tables.result_folders import AssessedRuns, open_results
    from posbias.experiments.tables.scales import load_scale
    from posbias.experiments.tables.value_comparison import compare_two, results_of
    from posbias.experiments.tables.value_files import Results, read_values
    from posbias.reports.two_results import write_two_results

    opened = (open_results(path, scale, data) for path in (a, b))
    sides = [results_of(s.comparisons) if isinstance(s, AssessedRuns) else s for s in opened]
    known = {at for side in sides if isinstance(side, Results) for at in side.cells}
    first, second = (
        read_values(side, load_scale(PAPERS_SCALE), known) if isinstance(side, Path) else side
        for side in sides
    )
    by_package = compare_two(first, second)
    with owning(out, COMMAND):
        print(write_two_results(out, str(a), str(b), by_package))
    print(f"Report: {out / 'report.html'}")
    return _faults_of_values(by_package, has_claims=False)


def _faults_against_papers(comparisons: Sequence["Comparison"]) -> list[str]:
    cells = {comparison.study.package: comparison.cells for comparison in comparisons}
    faults = _faults_of_values(cells, has_claims=any(c.tested for c in comparisons))
    for comparison in comparisons:
        for assessed in comparison.claims:
            if assessed.verdict == "fails":
                name = f"{comparison.study.package} claim {assessed.number}"
                faults.append(f"{name} fails: {assessed.claim.text} {assessed.subject}".rstrip())
    return faults


def _faults_of_values(by_package: "CellsByPackage", has_claims: bool) -> list[str]:
    from posbias.experiments.tables.agreement import beyond_chance
    from posbias.experiments.tables.verdicts import COMPARED

    cells = chain.from_iterable(by_package.values())
    if not has_claims and not any(cell.verdict in COMPARED for cell in cells):
        return ["nothing was compared"]
    return beyond_chance(by_package)

"""`posbias diff`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from posbias.cli.options import RESULTS, DataFolder, ResultsFolder, ScaleOption
from posbias.console import FELL_SHORT
from posbias.errors import InputError
from posbias.output_folder import check_output, owning

COMMAND = "posbias diff"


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
            "if more values differ than chance explains, or if nothing is confirmed.",
        ),
    ] = False,
) -> None:
    """Compare two probes, or results with the papers or with other results, and write a report."""
    from posbias.reports.two_probes import is_probe

    if out:
        for path in (a, b):
            if path and path.resolve().is_relative_to(out.resolve()):
                raise InputError(f"{path}: is read, and {out} would be written to; change --out")
        check_output(out, COMMAND, {})
    if any(path and is_probe(path) for path in (a, b)):
        if not (a and b):
            raise InputError(f"{a}: is a probe's folder, so give the old one too: diff NEW OLD")
        if _two_probes(a, b, out) and strict:
            raise Exit(FELL_SHORT)
        return

    from posbias.cli import diff_results

    if a is None:
        faults = diff_results.own_runs_against_papers(scale, data, results, out)
    elif out is None:
        raise InputError("give --out, a folder for cells.csv and the report")
    elif b is None:
        faults = diff_results.against_papers(a, out, scale, data)
    else:
        faults = diff_results.against_each_other(a, b, out, scale, data)
    if strict and faults:
        raise InputError("\n  ".join(["--strict fails:", *faults]))


def _two_probes(new: Path, old: Path, out: Path | None) -> list[str]:
    from posbias.reports.two_probes import two_probes_report

    report = two_probes_report(new, old)
    if out:
        with owning(out, COMMAND):
            print(report.write(out))
    else:
        print(f"{report.text}\nGive --out for a page with both curves.")
    return report.faults

"""A scale's cells beside those that were published for it: `published.csv`."""

import csv
from collections import Counter
from collections.abc import Sequence
from math import isclose
from pathlib import Path

from posbias.errors import InputError
from posbias.evaluation.intervals import Estimate
from posbias.experiments.tables.comparison import Comparison
from posbias.experiments.tables.scales import SCALES, Scale
from posbias.experiments.tables.value_files import ADDRESS
from posbias.reports.text_tables import counts_in_words, write_csv

TIMES = ("time", "relative_time", "ratio")  # these measure the machine
_WITH_THE_CODE = (SCALES.with_name("published_cells"), SCALES.parents[1] / "results" / "published")


def compare_with_published(
    results: Path, scale: Scale, comparisons: Sequence[Comparison], out: Path
) -> str:
    """Returns a line for the terminal."""
    with_the_code = _WITH_THE_CODE if scale.file.parent == SCALES else ()
    folders = (results / "published", *with_the_code)
    files = (folder / scale.name / "cells.csv" for folder in folders)
    published = _read(next(filter(Path.is_file, files), None))
    rows = []
    for comparison in comparisons:
        for cell in comparison.cells:
            address = comparison.study.package, *cell.address
            if cell.ours and address in published and cell.metric not in TIMES:
                ours, theirs = cell.ours.estimate, published[address]
                values = ours.value, theirs.value, _agreement(ours, theirs)
                rows.append((*address, *values))
    columns = (*ADDRESS, "value", "published", "agreement")
    write_csv(out / "published.csv", [dict(zip(columns, r, strict=True)) for r in rows], columns)
    if not rows:
        return "None of these values has been published at this scale."
    counts = counts_in_words(Counter(row[-1] for row in rows))
    return f"Against the published run: {counts}; see {out / 'published.csv'}"


def _agreement(ours: Estimate, theirs: Estimate) -> str:
    if isclose(ours.value, theirs.value, rel_tol=1e-4, abs_tol=1e-9):
        return "equal"
    if ours.low is None or ours.high is None or theirs.low is None or theirs.high is None:
        return "no interval"
    return "overlap" if ours.low <= theirs.high and theirs.low <= ours.high else "apart"


def _read(path: Path | None) -> dict[tuple[str, ...], Estimate]:
    found = {}
    lines = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines() if path else ())
    for line in lines:
        try:
            if line["value"]:
                ends = (float(line[end]) if line[end] else None for end in ("low", "high"))
                address = tuple(line[name].removeprefix("'") for name in ADDRESS)
                found[address] = Estimate(float(line["value"]), *ends)
        except (KeyError, ValueError, AttributeError):
            raise InputError(f"{path}, line {lines.line_num}: not a row of cells") from None
    return found

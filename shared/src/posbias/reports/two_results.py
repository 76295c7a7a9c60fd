"""Two sets of results against each other: `cells.csv`, `agreement.csv` and `report.html`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from posbias.experiments.tables.agreement import agreements
from posbias.experiments.tables.comparison import AssessedCell, CellsByPackage
from posbias.experiments.tables.declarations import Chart, Table
from posbias.files import write_text
from posbias.reports.agreement_text import agreement_csv, agreement_words
from posbias.reports.outputs import cells_csv
from posbias.reports.overview import AGAINST_PAPERS_ONLY
from posbias.reports.pages import write_page
from posbias.reports.sections import Section, agreement_image
from posbias.reports.table_layout import Layout
from posbias.reports.text_tables import counts_in_words


def write_two_results(folder: Path, a: str, b: str, by_package: CellsByPackage) -> str:
    """Returns the summary's text."""
    for name in AGAINST_PAPERS_ONLY:  # of an earlier diff into this folder
        (folder / name).unlink(missing_ok=True)
    write_text(folder / "cells.csv", cells_csv(by_package, other="b_value"))
    write_text(folder / "agreement.csv", agreement_csv(by_package))
    tallies = {p: Counter(cell.verdict for cell in own) for p, own in by_package.items()}
    write_page(
        folder / "report.html",
        "two_results.html",
        a=a,
        b=b,
        tallies=tallies,
        sections={package: list(_sections(own)) for package, own in by_package.items()},
    )
    lines = [f"A: {a}", f"B: {b}", ""]
    for package, own in by_package.items():
        lines.append(f"{package}: {counts_in_words(tallies[package])}")
        lines += [f"  {agreement_words(found)}" for found in agreements(own)]
    write_text(folder / "summary.txt", summary := "\n".join(lines) + "\n")
    return summary


def _sections(cells: Sequence[AssessedCell]) -> Iterator[Section]:
    """The tables that both sides have."""
    for name in dict.fromkeys(cell.table for cell in cells if cell.ours and cell.paper):
        own = [cell for cell in cells if cell.table == name]
        are_small = all(abs(cell.paper.value) < 2 for cell in own if cell.paper)
        table = Table(
            name=name,
            title=name,
            rows={},
            cells=lambda evidence: (),
            chart=Chart("bars", "", ""),
            decimals=3 if are_small else 1,
        )
        yield Section(table, "", Layout(table, own), agreement_image(own, "A", "B"))

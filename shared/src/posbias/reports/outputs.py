"""The files of one table or figure."""

from collections.abc import Sequence
from math import sqrt
from pathlib import Path

from posbias.experiments.tables.comparison import (
    AssessedCell,
    CellsByPackage,
    assess_table,
    reference_of,
)
from posbias.experiments.tables.declarations import Evidence, Figure, Study, Table
from posbias.files import atomic, write_text
from posbias.reports.canvas import Drawing, render
from posbias.reports.charts import draw_table
from posbias.reports.table_layout import Layout
from posbias.reports.text_tables import to_csv


def write_output(folder: Path, study: Study, output: Table | Figure, evidence: Evidence) -> None:
    """`folder` is the scale's. A figure with no finished run has nothing to write."""
    stem = folder / study.package / output.name
    if isinstance(output, Table):
        cells = assess_table(output, evidence, reference_of(study))
        write_text(stem.with_suffix(".csv"), cells_csv({study.package: cells}))
        layout = Layout(output, cells)
        write_text(stem.with_suffix(".md"), layout.markdown())
        write_text(stem.with_suffix(".tex"), layout.latex())
        write_images(stem, lambda figure: draw_table(figure, output.chart, cells))
    elif output.can_be_drawn(evidence):
        data = output.data(evidence)
        write_text(stem.with_suffix(".csv"), to_csv(list(data[0]), data))
        write_images(stem, lambda figure: output.draw(figure, data))


def cells_csv(by_package: CellsByPackage, other: str = "paper_value") -> str:
    """`other` names the column of the values compared with."""

    def row(package: str, cell: AssessedCell) -> dict[str, object]:
        fields = {"package": package, **vars(cell), other: cell.paper and cell.paper.value}
        if cell.ours:
            fields |= {**cell.ours.estimate._asdict(), "n": cell.ours.n, "seeds": cell.ours.seeds}
        if cell.ours and cell.ours.noise and cell.ours.noise.over_seeds is not None:
            fields["sd"] = sqrt(cell.ours.noise.over_seeds)
        return fields

    ours = ("package", "table", "row", "column", "metric", "value", "low", "high", "n", "seeds")
    columns = (*ours, other, "verdict", "sd", "tolerance", "note")
    return to_csv(columns, (row(name, cell) for name, own in by_package.items() for cell in own))


def write_images(stem: Path, draw: Drawing, formats: Sequence[str] = ("svg", "pdf")) -> None:
    for suffix, image in render(draw, formats).items():
        with atomic(stem.with_suffix(f".{suffix}")) as file:
            file.write(image)

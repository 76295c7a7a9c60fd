"""A table or a figure as a page shows it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from posbias.experiments.tables.agreement import agreements
from posbias.experiments.tables.comparison import AssessedCell, Comparison
from posbias.experiments.tables.declarations import Figure, Table
from posbias.reports.agreement_charts import draw_agreement
from posbias.reports.canvas import Drawing, inline, render
from posbias.reports.charts import draw_table
from posbias.reports.table_layout import Layout


@dataclass(frozen=True)
class Section:
    output: Table | Figure
    image: str
    layout: Layout | None = None
    agreement_image: str = ""

    @property
    def tally(self) -> Counter[str]:
        cells = self.layout.cells if self.layout else ()
        return Counter(cell.verdict for cell in cells if cell.paper)


def section(
    comparison: Comparison, output: Table | Figure, folder: Path | None, without: str = ""
) -> Section:
    """Of an output that the comparison has `shown`, for a page that may link into `folder`.

    `without` is a metric to leave out.
    """
    file = f"{comparison.study.package}/{output.name}.svg"
    if isinstance(output, Figure):
        data = output.data(comparison.evidence[output.name])
        return Section(output, image_source(lambda figure: output.draw(figure, data), folder, file))
    cells = [c for c in comparison.cells if c.table == output.name and c.metric != without]
    image = image_source(partial(draw_table, chart=output.chart, cells=cells), folder, file)
    return Section(output, image, Layout(output, cells), agreement_image(cells))


def image_source(draw: Drawing, folder: Path | None, file: str) -> str:
    """A link to that file of the page's folder if it holds this very picture, else the picture.

    The file may be missing, or show other runs than the page does.
    """
    path = folder / file if folder else None
    is_beside = path and path.is_file() and path.read_bytes() == render(draw, ["svg"])["svg"]
    return quote(file) if is_beside else inline(draw)


def agreement_image(
    cells: Sequence[AssessedCell], ours: str = "ours", theirs: str = "the paper's"
) -> str:
    """Empty if no value was compared."""
    found = agreements(cells)
    return inline(partial(draw_agreement, found=found, ours=ours, theirs=theirs)) if found else ""

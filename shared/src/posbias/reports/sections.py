"""A table or a figure as a page shows it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from posbias.experiments.tables.agreement import agreements
from posbias.experiments.tables.comparison import AssessedCell, Comparison
from posbias.experiments.tables.declarations import Figure, Table
from posbias.reports.agreement_charts import draw_agreement
from posbias.reports.canvas import inline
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


def section(comparison: Comparison, output: Table | Figure, without: str = "") -> Section:
    """Of an output that the comparison has `shown`. `without` is a metric to leave out."""
    if isinstance(output, Figure):
        data = output.data(comparison.evidence[output.name])
        return Section(output, inline(lambda figure: output.draw(figure, data)))
    cells = [c for c in comparison.cells if c.table == output.name and c.metric != without]
    image = inline(partial(draw_table, chart=output.chart, cells=cells))
    return Section(output, image, Layout(output, cells), agreement_image(cells))


def agreement_image(
    cells: Sequence[AssessedCell], ours: str = "ours", theirs: str = "the paper's"
) -> str:
    """Empty if no value was compared."""
    found = agreements(cells)
    return inline(partial(draw_agreement, found=found, ours=ours, theirs=theirs)) if found else ""

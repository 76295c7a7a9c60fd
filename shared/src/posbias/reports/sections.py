"""A table or a figure as a page shows it."""

from collections import Counter
from collections.abc import Iterator, Sequence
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


def sections(comparison: Comparison) -> Iterator[Section]:
    """The tables and figures that have something to show."""
    for name, output in comparison.plan.outputs.items():
        if isinstance(output, Table):
            if section := table_section(comparison, output):
                yield section
        elif output.can_be_drawn(comparison.evidence[name]):
            data = output.data(comparison.evidence[name])
            yield Section(output, inline(lambda figure: output.draw(figure, data)))  # noqa: B023


def table_section(comparison: Comparison, table: Table, without: str = "") -> Section | None:
    """`without` is a metric to leave out."""
    cells = [c for c in comparison.cells if c.table == table.name and c.metric != without]
    if not any(cell.ours for cell in cells):
        return None
    image = inline(partial(draw_table, chart=table.chart, cells=cells))
    return Section(table, image, Layout(table, cells), agreement_image(cells))


def agreement_image(
    cells: Sequence[AssessedCell], ours: str = "ours", theirs: str = "the paper's"
) -> str:
    """Empty if no value was compared."""
    found = agreements(cells)
    return inline(partial(draw_agreement, found=found, ours=ours, theirs=theirs)) if found else ""

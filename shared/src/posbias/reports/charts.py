"""A table's cells as a picture: ours with intervals, and the paper's as black diamonds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from posbias.experiments.comparison import JudgedCell
from posbias.experiments.declarations import Chart
from posbias.metrics.intervals import Estimate

PAPER: dict[str, Any] = {"marker": "D", "color": "black", "markersize": 3.5, "linestyle": "none"}


def draw_table(figure: Figure, chart: Chart, cells: Sequence[JudgedCell]) -> None:
    cells = [cell for cell in cells if chart.metric in (None, cell.metric)]
    if not cells:
        figure.text(0.5, 0.5, "not run", ha="center")
        return
    (_bars if chart.kind == "bars" else _curves)(figure, chart, cells)
    figure.axes[0].set_ylabel(chart.y_label)
    handles = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles[label] = handle
    if len(handles) > 1:
        figure.legend(handles.values(), handles, loc="outside upper center", ncols=4)


def draw_curve(
    axes: Axes, points: Mapping[int, Estimate], label: str = "", colour: str | None = None
) -> None:
    values = [estimate.value for estimate in points.values()]
    (line,) = axes.plot(list(points), values, "o-", ms=4, label=label, color=colour)
    if bounded := {x: e for x, e in points.items() if e.low is not None}:
        lows, highs = zip(*((e.low, e.high) for e in bounded.values()), strict=True)
        axes.fill_between(list(bounded), lows, highs, color=line.get_color(), alpha=0.15, lw=0)
    axes.set_xticks(list(points)[:: 1 + len(points) // 10])
    axes.grid(axis="y", alpha=0.25)


def _curves(figure: Figure, chart: Chart, cells: Sequence[JudgedCell]) -> None:
    """A panel for each row, and a curve for each metric."""
    if chart.kind == "rivals":  # the end of a row's name takes the metric's part
        parts = (cell.row.rpartition(", ") for cell in cells)
        cells = [replace(c, row=p[0], metric=p[2]) for c, p in zip(cells, parts, strict=True)]
        cells = [cell for cell in cells if any(c.ours for c in cells if c.row == cell.row)] or cells
    rows = list(dict.fromkeys(cell.row for cell in cells))
    metrics = list(dict.fromkeys(cell.metric for cell in cells))
    panels = figure.subplots(1, len(rows), sharey=True, squeeze=False)[0]
    for axes, row in zip(panels, rows, strict=True):
        own = [cell for cell in cells if cell.row == row and cell.column.isdecimal()]
        for metric in dict.fromkeys(cell.metric for cell in own if cell.ours):
            points = {int(c.column): c.ours.estimate for c in own if c.ours and c.metric == metric}
            draw_curve(axes, points, metric, f"C{metrics.index(metric)}")
        if paper := [(int(c.column), float(c.paper.value)) for c in own if c.paper]:
            axes.plot(*zip(*paper, strict=True), label="paper", **PAPER)
        for cell in own if chart.kind == "rivals" else ():  # says whose each diamond is
            if cell.paper:
                colour = f"C{metrics.index(cell.metric)}"
                axes.plot(int(cell.column), float(cell.paper.value), ".", color=colour, ms=3)
        title = row if any(cell.ours for cell in own) else f"{row} (not run)"
        axes.set(title=title.replace(", ", "\n", int(len(title) > 30)), xlabel=chart.x_label)
        if chart.limits:
            low, high = chart.limits
            axes.set_ylim(low - 0.03 * (high - low), high + 0.03 * (high - low))


def _bars(figure: Figure, chart: Chart, cells: Sequence[JudgedCell]) -> None:
    """A group for each row, and a bar for each column."""
    axes = figure.subplots()
    rows = list(dict.fromkeys(cell.row for cell in cells))
    columns = list(dict.fromkeys(cell.column for cell in cells))
    width = 0.8 / len(columns)
    for cell in cells:
        series = columns.index(cell.column)
        x = rows.index(cell.row) + (series + 0.5) * width - 0.4
        if cell.ours:
            value, low, high = cell.ours.estimate
            axes.bar(x, value, 0.92 * width, color=f"C{series}", alpha=0.8, label=cell.column)
            if low is not None and high is not None:
                axes.vlines(x, low, high, color="#333333", linewidth=0.9)
        if cell.paper:
            axes.plot(x, float(cell.paper.value), label="paper", **PAPER)

    run = {cell.row for cell in cells if cell.ours}
    labels = [row.replace(", ", "\n") + ("" if row in run else "\n(not run)") for row in rows]
    axes.set_xticks(range(len(rows)), labels, fontsize=8)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel=chart.x_label, ylim=chart.limits)
    axes.grid(axis="y", alpha=0.25)

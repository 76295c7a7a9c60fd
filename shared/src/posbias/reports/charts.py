"""A table's cells as a picture: ours with intervals, and the paper's as black diamonds."""

import re
from collections.abc import Sequence
from itertools import chain
from math import ceil

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from posbias.experiments.tables.comparison import AssessedCell
from posbias.experiments.tables.declarations import Chart
from posbias.reports.canvas import COLOURS, draw_curve

MOST_PANELS_ACROSS = 3
LETTERS_ACROSS = 100


def draw_table(figure: Figure, chart: Chart, cells: Sequence[AssessedCell]) -> None:
    cells = [cell for cell in cells if chart.metric in (None, cell.metric)]
    cells = [cell for cell in cells if re.search(chart.columns, cell.column)]
    if not cells:
        figure.text(0.5, 0.5, "not run", ha="center")
        return
    (_bars if chart.kind == "bars" else _curves)(figure, chart, cells)
    figure.axes[0].set_ylabel(chart.y_label)
    if len(handles := legend_handles(figure)) > 1:
        figure.legend(handles.values(), handles, loc="outside upper center", ncols=4)


def legend_handles(figure: Figure) -> dict[str, Artist]:
    """One for each label, from all panels."""
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    return {label: handle for handle, label in chain.from_iterable(pairs)}


def draw_diamonds(axes: Axes, x: ArrayLike, y: ArrayLike, label: str = "paper") -> None:
    """The paper's values."""
    axes.plot(x, y, label=label, marker="D", color="black", markersize=3.5, linestyle="none")


def _curves(figure: Figure, chart: Chart, cells: Sequence[AssessedCell]) -> None:
    panels: dict[str, dict[str, dict[int, AssessedCell]]] = {}
    for cell in cells:
        if x := re.fullmatch(r"(?:\w=|[a-z]+ )?(\d+)[%+]?", cell.column):
            panel, curve = _place(chart, cell)
            panels.setdefault(panel, {}).setdefault(curve, {})[int(x[1])] = cell
    run = {_place(chart, cell)[0] for cell in cells if cell.ours}
    if chart.kind == "rivals" and run:
        panels = {panel: curves for panel, curves in panels.items() if panel in run}
    if not panels:  # only averages
        _bars(figure, chart, [cell for cell in cells if cell.ours])
        return
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))

    across = max(1, min(len(panels), MOST_PANELS_ACROSS))
    down = max(1, ceil(len(panels) / across))
    figure.set_figheight(figure.get_figheight() + 2.4 * (down - 1))
    grid = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    for axes, (panel, curves) in zip(grid, panels.items(), strict=False):
        for name, points in curves.items():
            drawn = len(axes.lines)
            _draw_points(axes, name, f"C{names.index(name)}", points, chart.kind == "rivals")
            if names.index(name) >= len(COLOURS) and any(cell.ours for cell in points.values()):
                axes.lines[drawn].set_linestyle("--")  # its colour is taken
        title = panel if panel in run else f"{panel} (not run)"
        axes.set(title=title.replace(", ", "\n", int(len(title) > 30)), xlabel=chart.x_label)
        places = sorted({x for points in curves.values() for x in points})
        axes.set_xticks(places[:: 1 + len(places) // 10])
        if chart.logarithmic:
            axes.set_yscale("log")
        if chart.limits:
            low, high = chart.limits
            axes.set_ylim(low - 0.03 * (high - low), high + 0.03 * (high - low))


def _place(chart: Chart, cell: AssessedCell) -> tuple[str, str]:
    """Its panel and its curve."""
    found = re.fullmatch(chart.rows, cell.row) if chart.kind == "rivals" else None
    return (found["panel"] or "", found["curve"] or "base") if found else (cell.row, cell.metric)


def _draw_points(
    axes: Axes, name: str, colour: str, points: dict[int, AssessedCell], mark_paper: bool
) -> None:
    if ours := {x: cell.ours.estimate for x, cell in points.items() if cell.ours}:
        draw_curve(axes, ours, name, colour)
    if paper := {x: float(cell.paper.value) for x, cell in points.items() if cell.paper}:
        draw_diamonds(axes, list(paper), list(paper.values()))
        if mark_paper:  # says whose each diamond is
            axes.plot(list(paper), list(paper.values()), ".", color=colour, markersize=3)


def _bars(figure: Figure, chart: Chart, cells: Sequence[AssessedCell]) -> None:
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
            draw_diamonds(axes, x, float(cell.paper.value))

    run = {cell.row for cell in cells if cell.ours}
    labels = [row.replace(", ", "\n") + ("" if row in run else "\n(not run)") for row in rows]
    if sum(max(map(len, label.splitlines())) for label in labels) <= LETTERS_ACROSS:
        axes.set_xticks(range(len(rows)), labels, fontsize=8)
    else:
        figure.set_figheight(figure.get_figheight() + 1.2)
        labels = [label.replace("\n", " ") for label in labels]
        axes.set_xticks(range(len(rows)), labels, fontsize=7, rotation=35, ha="right")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel=chart.x_label, ylim=chart.limits)
    axes.grid(axis="y", alpha=0.25)

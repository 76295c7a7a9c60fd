"""Accuracy by length and position, as rows and as a picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from posbias.evaluation.marks import Marks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from posbias.experiments.tables.declarations import Points


def grid_rows(by_length: Mapping[int, Marks]) -> "Points":
    return [row for length, marks in by_length.items() for row in marks.rows(length=length)]


def draw_heat_map(figure: "Figure", rows: "Points", unit: str) -> None:
    """A column for each length. Its positions share the column's height, from the top."""
    axes = figure.subplots()
    lengths = list(dict.fromkeys(row["length"] for row in rows))
    for x, length in enumerate(lengths):
        own = [row for row in rows if row["length"] == length]
        edges = np.linspace(0, 1, len(own) + 1)
        values = [[row["accuracy"]] for row in own]
        mesh = axes.pcolormesh([x, x + 1], edges, values, vmin=0, vmax=100, cmap="cividis", ec="w")
        for row, y in zip(own, (edges[1:] + edges[:-1]) / 2, strict=True):
            label = f"{row['accuracy']:.0f}% at {row['position']}"
            colour = "black" if row["accuracy"] > 55 else "white"
            axes.text(x + 0.5, y, label, ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(len(lengths)) + 0.5, [f"{length:,}" for length in lengths])
    axes.set_yticks([0, 1], ["start", "end"])
    axes.set(xlabel=f"length in {unit}", ylabel="position of the gold item", ylim=(1, 0))
    figure.colorbar(mesh, label="accuracy (%)")

"""The figures of trainings that have no values to compare: attention maps, and gaps by step."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from emergence_theory.network.setup import GAPS, PROTOCOL
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Evidence, Figure, Points
from posbias.experiments.tables.reference import read_reference

if TYPE_CHECKING:
    import matplotlib.figure

LONG_TRAINING = "long_training"
REFERENCE = Path(__file__).parents[1] / "reference.csv"
# By our row: the paper's figure and its row.
PAPER_ROWS = {
    f"{residuals} residuals, {encoding}": (figure, f"{encoding}, depth 2")
    for residuals, figure in (("without", "figure4"), ("with", "figure5"))
    for encoding in ("none", "decay mask", "RoPE")
}


def long_training_figure(rows: Mapping[str, Sequence[Run]]) -> Figure:
    """The gaps at depth 2 as training goes on past the paper's steps, beside its values."""
    return Figure(
        name=LONG_TRAINING,
        title="Beyond the paper: the gaps at depth 2 in a longer training",
        rows=rows,
        data=_gaps_by_step,
        draw=_draw_gaps,
        note="One seed. Dashed: the values of the paper's Figures 4 and 5. Dotted: its "
        f"{PROTOCOL.steps:,} steps, at which all verdicts are taken. No verdict uses this figure.",
        needs_all_rows=False,
    )


def _gaps_by_step(evidence: Evidence) -> Points:
    reference = read_reference(REFERENCE)
    return [
        {
            "row": row,
            "seed": record.seed,
            "gap": gap,
            "step": test["step"],
            "loss": test["loss"],
            "value": test["accuracies"][gap][0] - test["accuracies"][gap][1],
            "paper_value": float(reference[*PAPER_ROWS[row], gap, "gap"].value),
        }
        for row, (record, *_) in evidence.items()
        for gap in GAPS
        for test in record.result["history"]
    ]


def _draw_gaps(figure: "matplotlib.figure.Figure", data: Points) -> None:
    figure.set_size_inches(8, 5)
    grid = figure.subplots(2, 3, sharex=True, sharey="row")
    panels = dict(zip(PAPER_ROWS, grid.flat, strict=True))
    for (row, gap), group in groupby(data, itemgetter("row", "gap")):
        points, colour = list(group), f"C{GAPS.index(gap)}"
        steps, values = zip(*((p["step"] / 1000, p["value"]) for p in points), strict=True)
        panels[row].plot(steps, values, ".-", color=colour, label=gap)
        panels[row].axhline(points[0]["paper_value"], color=colour, linestyle="--", linewidth=0.9)
    for row, axes in panels.items():
        if axes.lines:
            axes.axvline(PROTOCOL.steps / 1000, color="#555555", linestyle=":")
        else:
            axes.text(0.5, 0.5, "not run", ha="center", transform=axes.transAxes)
        axes.set_title(row)
    figure.supxlabel("thousands of steps", fontsize="medium")
    figure.supylabel("accuracy gap", fontsize="medium")
    legend = panels[data[0]["row"]].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(GAPS))


def attention_figure(name: str, title: str, rows: Mapping[str, Sequence[Run]]) -> Figure:
    """Figures 9 and 20: a trained network's attention on one sequence."""
    note = "Causal, depth 2, no encoding, no residuals: the first seed's first test sequence."
    return Figure(name=name, title=title, rows=rows, data=_attention, draw=_draw_maps, note=note)


def _attention(evidence: Evidence) -> Points:
    maps = np.array(evidence["causal"][0].result["example_maps"])
    return [
        {"layer": layer + 1, "query": i + 1, "key": j + 1, "attention": float(weight)}
        for (layer, i, j), weight in np.ndenumerate(maps)
    ]


def _draw_maps(figure: "matplotlib.figure.Figure", data: Points) -> None:
    tokens = data[-1]["key"]
    maps = np.reshape([point["attention"] for point in data], (-1, tokens, tokens))
    for layer, axes in enumerate(figure.subplots(1, len(maps), squeeze=False)[0]):
        extent = (0.5, tokens + 0.5, tokens + 0.5, 0.5)
        image = axes.imshow(maps[layer], cmap="Blues", vmin=0, vmax=1, extent=extent)
        ticks = range(1, tokens + 1, 4)
        axes.set(
            title=f"layer {layer + 1}", xlabel="key", ylabel="query", xticks=ticks, yticks=ticks
        )
    figure.colorbar(image, label="attention")

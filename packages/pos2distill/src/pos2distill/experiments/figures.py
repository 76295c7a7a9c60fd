"""The figures that have no values to compare."""

from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from pos2distill.experiments.names import Names
from pos2distill.experiments.procedures import ATTENTION, DIVERGENCE
from posbias.experiments.tables.declarations import Evidence, Figure, Points

if TYPE_CHECKING:
    import matplotlib.figure


def figure7(names: Names) -> Figure:
    model, task = names.first_retrieval
    trainings = {"base": (), "R1": names.cures(model, task)}
    return Figure(
        name="figure7",
        title=f"Attention to each item, by the gold item's position ({model}, {task})",
        rows={row: [names.analyse(ATTENTION, model, task, t)] for row, t in trainings.items()},
        data=_attention_data,
        draw=_draw_attention,
        note="The last token's, in the mean over heads, layers and questions.",
    )


def figure8(names: Names) -> Figure:
    model, task = names.first_retrieval
    return Figure(
        name="figure8",
        title=f"The top logits where the first and the middle position part ({model}, {task})",
        rows={model: [names.analyse(DIVERGENCE, model, task)]},
        data=lambda evidence: evidence[model][0].result["logits"],
        draw=_draw_logits,
        note="The example of table9, at the token with the largest KL.",
    )


def _attention_data(evidence: Evidence) -> Points:
    return [
        {"model": row, "gold": int(gold), "item": item, "share": share}
        for row, records in evidence.items()
        for gold, shares in records[0].result.items()
        for item, share in enumerate(shares, 1)
    ]


def _draw_attention(figure: "matplotlib.figure.Figure", data: Points) -> None:
    panels, most = figure.subplots(1, 2, sharey=True), max(row["share"] for row in data)
    for axes, (model, rows) in zip(panels, groupby(data, itemgetter("model")), strict=True):
        grid = {
            gold: [row["share"] for row in line] for gold, line in groupby(rows, itemgetter("gold"))
        }
        shares = np.array(list(grid.values()))
        image = axes.pcolormesh(
            np.arange(shares.shape[1]) + 1, range(len(grid)), shares, vmin=0, vmax=most
        )
        axes.set(title=model, xlabel="item", yticks=range(len(grid)), yticklabels=list(grid))
        axes.locator_params(axis="x", integer=True)
    panels[0].set_ylabel("position of the gold item")
    figure.colorbar(image, label="share of the attention to items")


def _draw_logits(figure: "matplotlib.figure.Figure", data: Points) -> None:
    axes, places = figure.subplots(), np.arange(len(data))
    for shift, column, label in ((-0.2, "first", "gold first"), (0.2, "bad", "gold in the middle")):
        axes.bar(places + shift, [row[column] for row in data], 0.38, label=label)
    axes.set_xticks(places, [ascii(row["token"]) for row in data])
    axes.set(xlabel="next token", ylabel="logit")
    axes.legend()

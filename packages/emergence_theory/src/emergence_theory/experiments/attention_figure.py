"""Figures 9 and 20: a trained network's attention on one sequence."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from emergence_theory.experiments.theory_figures import Data
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Evidence, Figure

if TYPE_CHECKING:
    import matplotlib.figure


def attention_figure(name: str, title: str, rows: Mapping[str, Sequence[Run]]) -> Figure:
    note = "Causal, depth 2, no encoding, no residuals: the first seed's first test sequence."
    return Figure(name=name, title=title, rows=rows, data=_attention, draw=_draw_maps, note=note)


def _attention(evidence: Evidence) -> Data:
    maps = np.array(evidence["causal"][0].result["example_maps"])
    return [
        {"layer": layer + 1, "query": i + 1, "key": j + 1, "attention": float(weight)}
        for (layer, i, j), weight in np.ndenumerate(maps)
    ]


def _draw_maps(figure: "matplotlib.figure.Figure", data: Data) -> None:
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

"""The figures, each as data and as a picture, for a user's report and for the paper alike."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from lpes.search.found import Found
from posbias.experiments.tables.declarations import Points

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _series(data: Points, by: str, *fields: str) -> Iterator[tuple[str, list[tuple[float, ...]]]]:
    """For each value of the column `by`: that value, and the columns `fields` of its rows."""
    for name, rows in groupby(data, itemgetter(by)):
        yield name, list(zip(*map(itemgetter(*fields), rows), strict=True))


def curve_data(searches: dict[str, Found]) -> Points:
    return [
        {"search": name, "layer": layer + 1, "scale": rope_scale}
        | {"control_point": dict(found.points).get(layer)}
        for name, found in searches.items()
        for layer, rope_scale in enumerate(found.scales)
    ]


def draw_curves(figure: "Figure", data: Points) -> None:
    axes = figure.subplots()
    for name, (layers, rope_scales, points) in _series(
        data, "search", "layer", "scale", "control_point"
    ):
        (line,) = axes.plot(layers, rope_scales, ".-", label=name)
        axes.plot(layers, points, "s", color=line.get_color(), fillstyle="none")
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set(xlabel="layer (squares are control points)", ylabel="scale")
    _finish(figure)


def fitness_data(searches: dict[str, Found]) -> Points:
    return [
        {"search": name, "generation": generation, "best_fitness": 100 * fitness}
        for name, found in searches.items()
        for generation, fitness in enumerate(found.best_by_generation())
    ]


def draw_fitness(figure: "Figure", data: Points) -> None:
    axes = figure.subplots()
    for name, columns in _series(data, "search", "generation", "best_fitness"):
        axes.plot(*columns, "o-", label=name)
    axes.set(xlabel="generation", ylabel="best fitness so far (%)")
    _finish(figure)


def attention_data(by_method: dict[str, list[list[float]]]) -> Points:
    """Each method has the attention by prompt and by place."""
    return [
        {"method": method, "place": 100 * (n + 0.5) / len(by_prompt[0]), "attention": float(value)}
        for method, by_prompt in by_method.items()
        for n, value in enumerate(np.mean(by_prompt, axis=0))
    ]


def draw_attention(figure: "Figure", data: Points) -> None:
    axes = figure.subplots()
    for method, columns in _series(data, "method", "place", "attention"):
        axes.semilogy(*columns, "o-", markersize=4, label=method)
    axes.set(xlabel="place in the prompt (%)", ylabel="attention")
    axes.legend()


def _finish(figure: "Figure") -> None:
    figure.axes[0].locator_params(axis="x", integer=True)
    if len(figure.axes[0].get_legend_handles_labels()[1]) > 1:
        figure.legend(loc="outside right upper", fontsize=8)

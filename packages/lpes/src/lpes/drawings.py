"""A search as data and as pictures, for a user's report and for the paper's figures alike."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from lpes.search.found import Found

Data = list[dict[str, Any]]


def curve_data(searches: dict[str, Found]) -> Data:
    return [
        {"search": name, "layer": layer + 1, "scale": scale}
        | {"control_point": dict(found.points).get(layer)}
        for name, found in searches.items()
        for layer, scale in enumerate(found.scales)
    ]


def draw_curves(figure: Any, data: Data) -> None:
    axes = figure.subplots()
    for name, rows in groupby(data, itemgetter("search")):
        layers, scales, points = zip(
            *map(itemgetter("layer", "scale", "control_point"), rows), strict=True
        )
        (line,) = axes.plot(layers, scales, ".-", label=name)
        axes.plot(layers, points, "s", color=line.get_color(), fillstyle="none")
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set(xlabel="layer (squares are control points)", ylabel="scale")
    _finish(figure)


def fitness_data(searches: dict[str, Found]) -> Data:
    return [
        {"search": name, "generation": generation, "best_fitness": 100 * fitness}
        for name, found in searches.items()
        for generation, fitness in enumerate(found.best_by_generation())
    ]


def draw_fitness(figure: Any, data: Data) -> None:
    axes = figure.subplots()
    for name, rows in groupby(data, itemgetter("search")):
        axes.plot(
            *zip(*map(itemgetter("generation", "best_fitness"), rows), strict=True),
            "o-",
            label=name,
        )
    axes.set(xlabel="generation", ylabel="best fitness so far (%)")
    _finish(figure)


def _finish(figure: Any) -> None:
    figure.axes[0].locator_params(axis="x", integer=True)
    if len(figure.axes[0].get_legend_handles_labels()[1]) > 1:
        figure.legend(loc="outside right upper", fontsize=8)

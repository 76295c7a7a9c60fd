"""A search as data and as pictures, for a user's report and for the paper's figures alike."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from lpes.search.found import Found

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Data = list[dict[str, Any]]


def series(data: Data, by: str, *fields: str) -> Iterator[tuple[str, list[tuple[float, ...]]]]:
    """For each value of the column `by`: that value, and the columns `fields` of its rows."""
    for name, rows in groupby(data, itemgetter(by)):
        yield name, list(zip(*map(itemgetter(*fields), rows), strict=True))


def curve_data(searches: dict[str, Found]) -> Data:
    return [
        {"search": name, "layer": layer + 1, "scale": scale}
        | {"control_point": dict(found.points).get(layer)}
        for name, found in searches.items()
        for layer, scale in enumerate(found.scales)
    ]


def draw_curves(figure: "Figure", data: Data) -> None:
    axes = figure.subplots()
    for name, (layers, scales, points) in series(data, "search", "layer", "scale", "control_point"):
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


def draw_fitness(figure: "Figure", data: Data) -> None:
    axes = figure.subplots()
    for name, columns in series(data, "search", "generation", "best_fitness"):
        axes.plot(*columns, "o-", label=name)
    axes.set(xlabel="generation", ylabel="best fitness so far (%)")
    _finish(figure)


def _finish(figure: "Figure") -> None:
    figure.axes[0].locator_params(axis="x", integer=True)
    if len(figure.axes[0].get_legend_handles_labels()[1]) > 1:
        figure.legend(loc="outside right upper", fontsize=8)

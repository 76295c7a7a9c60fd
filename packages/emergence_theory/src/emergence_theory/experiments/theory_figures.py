"""The figures that need no training: the masks, each check of the theory, and residuals."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import groupby, product
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from emergence_theory.masks import center_nodes, make_mask
from emergence_theory.theory.check import Check
from emergence_theory.theory.encoding_checks import ENCODING_CHECKS
from emergence_theory.theory.mask_checks import MASK_CHECKS
from emergence_theory.theory.rollout import predict
from posbias.experiments.tables.declarations import Evidence, Figure, Points

if TYPE_CHECKING:
    import matplotlib.figure


def theory_figures() -> Iterator[Figure]:
    yield Figure(
        name="figure1",
        title="Three masks and their graphs",
        rows={},
        data=_edges,
        draw=_draw_masks,
        note="An arrow j → i lets i attend to j. Orange marks the center nodes.",
    )
    for check in (*MASK_CHECKS, *ENCODING_CHECKS):
        yield Figure(
            name=check.name,
            title=check.title,
            rows={},
            data=partial(_points, check),
            draw=partial(_draw_check, check),
            note="Solid: the extremes over random networks. Dashed: bounds worked out beforehand. "
            "A red cross lies outside them, which must happen in the control and only there.",
        )
    yield Figure(
        name="residual_rollout",
        title="Beyond the paper: the rollout with residuals",
        rows={},
        data=_residual_shares,
        draw=_draw_residual_shares,
        note="Uniform causal attention. Residuals keep the last token and make a U. With a fixed "
        "share they only delay the collapse onto the first token.",
    )


def _edges(evidence: Evidence) -> Points:
    data = []
    for name in ("causal", "window:3", "prefix:2"):
        mask = make_mask(name, 6)
        centers = center_nodes(mask)
        for i, j in np.argwhere(mask).tolist():
            data.append({"mask": name, "query": i + 1, "key": j + 1, "key_is_center": j in centers})
    return data


def _draw_masks(figure: "matplotlib.figure.Figure", data: Points) -> None:
    figure.set_size_inches(8, 4.6)
    places = {n + 1: np.array([-np.cos(n * np.pi / 3), np.sin(n * np.pi / 3)]) for n in range(6)}
    panels = figure.subplots(2, 3).T
    for (grid, graph), (name, edges) in zip(panels, groupby(data, itemgetter("mask")), strict=True):
        for edge in edges:
            i, j, colour = edge["query"], edge["key"], "C4" if edge["key_is_center"] else "C5"
            grid.bar(j, 0.92, 0.92, i - 0.46, color=colour)
            if i == j:
                circle = {"boxstyle": "circle", "facecolor": colour, "linewidth": 0}
                graph.text(*places[j], str(j), ha="center", va="center", bbox=circle)
            else:
                arrow = {"arrowstyle": "-|>", "shrinkA": 9, "shrinkB": 9, "color": "#555555"}
                graph.annotate("", places[i], places[j], arrowprops=arrow)
        grid.set(title=name, xlabel="key", ylabel="query", ylim=(6.5, 0.5), aspect=1)
        grid.set(xticks=list(places), yticks=list(places))
        graph.set(xlim=(-1.2, 1.2), ylim=(-1.1, 1.1), aspect=1)
        graph.axis("off")


def _points(check: Check, evidence: Evidence) -> Points:
    return [
        {"control": broken, **asdict(point), "inside": point.inside}
        for broken in (False, True)
        for point in check.points(broken)
    ]


def _draw_check(check: Check, figure: "matplotlib.figure.Figure", data: Points) -> None:
    for axes, control in zip(figure.subplots(1, 2), (False, True), strict=True):
        points = [point for point in data if point["control"] == control]
        for index, name in enumerate(dict.fromkeys(point["series"] for point in points)):
            series = [point for point in points if point["series"] == name]
            x, smallest, largest, lower, upper = (
                np.array([point[field] for point in series], float)
                for field in ("x", "smallest", "largest", "lower", "upper")
            )
            colour = f"C{index}"
            axes.plot(x, largest, color=colour, label=name)
            if not np.isnan(lower).all():
                axes.fill_between(x, smallest, largest, color=colour, alpha=0.25)
            axes.plot(x, lower, "--", x, upper, "--", color=colour, linewidth=0.9)
            for values, beyond in ((largest, largest > upper), (smallest, smallest < lower)):
                axes.plot(x[beyond], values[beyond], "x", color="red", markersize=4)
        case = f"Control: {check.control}" if control else "Assumptions met"
        outside = sum(not point["inside"] for point in points)
        axes.set(title=f"{case}\n{outside} of {len(points)} points outside", xlabel=check.x_label)
        axes.set(ylabel=check.y_label, yscale="log" if check.logarithmic else "linear")
        if check.logarithmic:  # the Gaussian's lower bound would flatten all else
            lowest = min(point["smallest"] for point in points) / 1e4
            axes.set_ylim(max(lowest, axes.dataLim.ymin / 3, 1e-30), 3 * axes.dataLim.ymax)
        axes.locator_params(axis="x", integer=True)
    figure.axes[0].legend(fontsize=7)


def _residual_shares(evidence: Evidence) -> Points:
    mask = make_mask("causal", 64)
    return [
        {"depth": depth, "residual": residual, "position": position, "share": float(share)}
        for depth, residual in product((4, 12, 36), (0.0, 0.5, 0.8, 0.95))
        for position, share in enumerate(predict(mask, depth=depth, residual=residual), 1)
    ]


def _draw_residual_shares(figure: "matplotlib.figure.Figure", data: Points) -> None:
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (depth, points) in zip(panels, groupby(data, itemgetter("depth")), strict=True):
        for residual, curve in groupby(points, itemgetter("residual")):
            positions, shares = zip(*map(itemgetter("position", "share"), curve), strict=True)
            axes.semilogy(positions, shares, label=f"residual share {residual:g}")
        axes.set(title=f"depth {depth}", xlabel="position", ylim=(1e-6, 1.5))
    panels[0].set_ylabel("share in the last token's state")
    panels[0].legend(fontsize=7)

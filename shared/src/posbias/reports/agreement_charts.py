"""Ours beside theirs: values against each other, and the effects of a central claim."""

from collections.abc import Sequence
from textwrap import fill
from typing import NamedTuple

from matplotlib.figure import Figure

from posbias.evaluation.intervals import Estimate
from posbias.experiments.tables.agreement import Agreement
from posbias.reports.charts import draw_diamonds, legend_handles

# As the pages' tags, but with a darker yellow, which a small mark needs.
VERDICT_COLOURS = {
    **dict.fromkeys(("matches", "holds"), "#1a7f4b"),
    **dict.fromkeys(("differs", "fails"), "#b3261e"),
    **dict.fromkeys(("at floor", "at ceiling"), "#7a6fb0"),
    "inconclusive": "#c99700",
}
VALUE_MARKERS = {"matches": "o", "inconclusive": "s", "differs": "X"}
PANEL = 3.0  # inches


class Effect(NamedTuple):
    """A line of `draw_effects`."""

    label: str
    ours: Estimate | None
    verdict: str
    theirs: float | None


def draw_agreement(
    figure: Figure, found: Sequence[Agreement], ours: str = "ours", theirs: str = "the paper's"
) -> None:
    """A panel for each metric. Equal values lie on the diagonal."""
    figure.set_size_inches(PANEL * len(found) + 0.3, PANEL + 0.6)
    panels = figure.subplots(1, len(found), squeeze=False)[0]
    for axes, agreement in zip(panels, found, strict=True):
        for verdict, marker in VALUE_MARKERS.items():
            own = [index for index, other in enumerate(agreement.verdicts) if other == verdict]
            points = agreement.theirs[own], agreement.ours[own]
            colour = VERDICT_COLOURS[verdict]
            axes.scatter(*points, 16, colour, marker=marker, alpha=0.75, lw=0, label=verdict)
        low = min(agreement.ours.min(), agreement.theirs.min()) - agreement.negligible / 2
        high = max(agreement.ours.max(), agreement.theirs.max()) + agreement.negligible / 2
        axes.plot([low, high], [low, high], color="#999999", linewidth=0.7, zorder=0)
        axes.set(xlim=(low, high), ylim=(low, high), xlabel=theirs, ylabel=ours, aspect="equal")
        axes.set_title(agreement.metric.replace("_", " "))
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, handletextpad=0, columnspacing=0.6)


def draw_effects(figure: Figure, effects: Sequence[Effect], axis_label: str, title: str) -> None:
    """Our effects with their intervals, and the paper's as diamonds."""
    figure.set_figheight(1.3 + 0.3 * len(effects))
    axes = figure.subplots()
    for line, effect in enumerate(effects):
        if effect.ours:
            value, low, high = effect.ours
            colour = VERDICT_COLOURS[effect.verdict]
            axes.plot(value, line, "o", color=colour, ms=6, label=f"ours: {effect.verdict}")
            if low is not None and high is not None:
                axes.hlines(line, low, high, color=colour, linewidth=2)
        if effect.theirs is not None:
            draw_diamonds(axes, effect.theirs, line, "the paper's")
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(effects)), [fill(effect.label, 62) for effect in effects])
    axes.set(title=title, xlabel=axis_label, ylim=(len(effects) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.25)
    unique = legend_handles(figure)
    figure.legend(unique.values(), unique, loc="outside lower right", ncols=len(unique))

"""One look for every figure, and files that are the same for the same data."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from posbias.evaluation.intervals import Estimate

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

_STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "posbias",
    "text.parse_math": False,  # a label's $ is a dollar sign
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

Drawing = Callable[[Figure], None]


def render(draw: Drawing, formats: Iterable[str] = ("svg", "pdf")) -> dict[str, bytes]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 3.4), layout="constrained")
        draw(figure)
        for axes in figure.axes:
            if axes.get_yscale() == "log":  # its default labels are formulas
                axes.yaxis.set_major_formatter("{x:g}")
                axes.yaxis.set_minor_formatter(LogFormatter())
        images = {}
        for name in formats:
            image = io.BytesIO()
            figure.savefig(image, format=name, metadata=_UNDATED[name])
            images[name] = image.getvalue()
    return images


def inline(draw: Drawing) -> str:
    """The `src` of an image that needs no other file."""
    return "data:image/svg+xml;base64," + base64.b64encode(render(draw, ["svg"])["svg"]).decode()


def image_of_curves(curves: dict[str, dict[int, Estimate]]) -> str:
    """Accuracy by position, with a line for each name."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name, curve in curves.items():
            draw_curve(axes, curve, name)
        axes.set(xlabel="position of the gold item", ylabel="accuracy (%)", ylim=(-3, 103))
        if len(curves) > 1:
            axes.legend()

    return inline(draw)


def draw_curve(
    axes: Axes, points: Mapping[int, Estimate], label: str = "", colour: str | None = None
) -> None:
    values = [estimate.value for estimate in points.values()]
    (line,) = axes.plot(list(points), values, "o-", ms=4, label=label, color=colour)
    if bounded := {x: e for x, e in points.items() if e.low is not None}:
        lows, highs = zip(*((e.low, e.high) for e in bounded.values()), strict=True)
        axes.fill_between(list(bounded), lows, highs, color=line.get_color(), alpha=0.15, lw=0)
    axes.set_xticks(list(points)[:: 1 + len(points) // 10])
    axes.grid(axis="y", alpha=0.25)

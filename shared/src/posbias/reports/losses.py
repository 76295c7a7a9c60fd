"""A training's loss curve."""

from pathlib import Path

from matplotlib.figure import Figure

from posbias.reports.canvas import inline
from posbias.reports.text_tables import write_csv


def report_losses(folder: Path, losses: list[float]) -> str:
    """Write `loss.csv`, and give the curve as an inline image."""
    write_csv(folder / "loss.csv", [{"step": n, "loss": loss} for n, loss in enumerate(losses, 1)])

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(range(1, len(losses) + 1), losses, ".-" if len(losses) < 100 else "-")
        axes.set(xlabel="step", ylabel="loss")
        axes.locator_params(axis="x", integer=True)

    return inline(draw)

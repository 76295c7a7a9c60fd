"""What `lpes search` leaves in its folder, and what it says of the scales."""

from typing import Any

from lpes.drawings import curve_data, draw_curves, draw_fitness, fitness_data
from lpes.search.found import Found
from lpes.search.settings import Search
from posbias.experiments.provenance import Provenance
from posbias.files import write_text
from posbias.metrics.intervals import Estimate, paired_bootstrap
from posbias.probe.scores import Scores
from posbias.reports.canvas import inline
from posbias.reports.cell_text import interval
from posbias.reports.charts import draw_curve
from posbias.reports.outputs import write_images
from posbias.reports.pages import write_page
from posbias.reports.text_tables import to_csv
from posbias.rope.scales_file import ScalesFile, write_scales

FILES = (
    *("scales.json", "report.html", "summary.csv", "history.csv"),
    *("curve.csv", "curve.svg", "curve.pdf"),
)


def conclusion(gain: Estimate, found_nothing: bool) -> tuple[bool, str]:
    """Whether the scales beat the base model, and that in words."""
    size = f"mean accuracy changes by {gain.value:+.1f} points"
    if found_nothing:
        return False, "No candidate beat the base model in the search, so all scales are 1."
    if gain.low is None or gain.high is None:
        cause = "on too few held-out questions to tell from noise"
        return False, f"The scales are not shown to beat the base model: {size}, {cause}."
    size += f" {interval(gain, 1)}"
    if gain.low > 0:
        return True, f"The scales beat the base model on held-out questions: {size}."
    finding = "which is worse" if gain.high < 0 else "which is within noise"
    return False, f"The scales do not beat the base model on held-out questions: {size}, {finding}."


def write_search_report(
    file: ScalesFile,
    search: Search,
    seed: int,
    found: Found,
    before: Scores,
    after: Scores,
    origin: Provenance,
) -> str:
    out, curves = file.path.parent, {"base": before.curve(), "scaled": after.curve()}
    gain = paired_bootstrap(after.percent().mean(axis=0), before.percent().mean(axis=0))
    better, words = conclusion(gain, found_nothing=set(found.scales) == {1.0})

    summary = [
        {"model": name, "position": position, "n": before.questions, "accuracy": estimate.value}
        | {"low": estimate.low, "high": estimate.high}
        for name, curve in curves.items()
        for position, estimate in curve.items()
    ]
    history = [
        {**dict(tried), "points": " ".join(f"{x + 1}:{y:g}" for x, y in tried.points)}
        for tried in found.tried
    ]
    layers = curve_data({"found": found})
    for name, rows in (("summary", summary), ("history", history), ("curve", layers)):
        write_text(out / f"{name}.csv", to_csv([c for c in rows[0] if c != "search"], rows))
    write_images(out / "curve", lambda figure: draw_curves(figure, layers))

    def draw_accuracy(figure: Any) -> None:
        axes = figure.subplots()
        for name, curve in curves.items():
            draw_curve(axes, curve, name)
        axes.set(xlabel="position of the gold item", ylabel="accuracy (%)", ylim=(-3, 103))
        axes.legend()

    write_page(
        out / "report.html",
        "search.html",
        package="lpes",
        search=search,
        found=found,
        scores=before,
        better=better,
        words=words,
        curves=curves,
        accuracy_image=inline(draw_accuracy),
        curve_image=inline(lambda figure: draw_curves(figure, layers)),
        fitness_image=inline(lambda figure: draw_fitness(figure, fitness_data({"found": found}))),
        origin=origin,
    )
    write_scales(
        file,
        held_out={"beats_base": better, "questions": before.questions, "gain": gain._asdict()},
        search={**search.model_dump(mode="json"), "seed": seed, "range": found.span},
        provenance=origin.model_dump(mode="json"),
    )
    lines = [f"position   base  scaled  ({before.questions} held-out questions)"]
    lines += [
        f"{p:8}{e.value:7.1f}{curves['scaled'][p].value:8.1f}" for p, e in curves["base"].items()
    ]
    return "\n".join([*lines, "", words, f"Scales: {file.path}", f"Report: {out / 'report.html'}"])

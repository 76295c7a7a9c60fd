"""What `posbias probe` leaves beside its samples."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from posbias.experiments.provenance import Provenance
from posbias.files import write_json, write_text
from posbias.probe.scores import Scores
from posbias.probe.settings import Sweep
from posbias.probe.shape import describe
from posbias.reports.canvas import inline
from posbias.reports.charts import draw_curve
from posbias.reports.pages import write_page
from posbias.reports.text_tables import to_csv

FORMAT = 1
FILES = ("summary.csv", "report.html", "probe.json")
COLUMNS = ("position", "n", "accuracy", "low", "high")
EXAMPLES_PER_POSITION = 3
WARNINGS = {
    "repeats_context": "repeat the context, so a match may be a copy and not an answer",
    "starts_with_newline": "start with a newline, which was passed over",
    "empty_response": "are empty",
    "ran_out_of_tokens": "were cut off by --max-new-tokens",
    "empty_gold_answer": "have a gold answer that normalises to nothing and so matches anything; "
    "the guarded accuracy leaves such matches out",
}


def write_probe_report(
    folder: Path, sweep: Sweep, seed: int, scores: Scores, origin: Provenance
) -> str:
    """Returns a summary for the terminal."""
    curve, shape = scores.curve(), describe(scores)
    rows = [(position, scores.questions, *estimate) for position, estimate in curve.items()]
    table = to_csv(COLUMNS, (dict(zip(COLUMNS, row, strict=True)) for row in rows))
    write_text(folder / "summary.csv", table)
    details = {
        "format": FORMAT,
        "shape": shape.name,
        "settings": sweep.model_dump(mode="json"),
        "seed": seed,
        "scores": scores.model_dump(mode="json"),
        "provenance": origin.model_dump(mode="json"),
    }
    write_json(folder / "probe.json", details)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        draw_curve(axes, curve)
        axes.set(xlabel="position of the gold item", ylabel="accuracy (%)", ylim=(-3, 103))

    total = scores.questions * len(curve)
    warnings = [f"{n} of {total} responses {WARNINGS[flag]}." for flag, n in scores.flags.items()]
    write_page(
        folder / "report.html",
        "probe.html",
        sweep=sweep,
        scores=scores,
        shape=shape,
        image=inline(draw),
        warnings=warnings,
        examples=_examples(folder / "samples.jsonl"),
        origin=origin,
    )
    lines = [f"position  accuracy  95% interval  ({scores.questions} questions)"]
    lines += [f"{p:8}  {e.value:8.1f}  {e.low:.1f} to {e.high:.1f}" for p, e in curve.items()]
    lines += ["", f"Result: {shape.name}. {shape.advice}", *warnings, *scores.notes]
    return "\n".join(lines)


def _examples(path: Path) -> list[dict[str, object]]:
    """At each position the first few wrong responses, and the first right one."""
    kept: dict[tuple[int, bool], list[dict[str, object]]] = {}
    with path.open("rb") as file:
        for sample in map(json.loads, file):
            alike = kept.setdefault((sample["position"], sample["guarded"]), [])
            if len(alike) < (1 if sample["guarded"] else EXAMPLES_PER_POSITION):
                alike.append(sample)
    return [sample for group in sorted(kept) for sample in kept[group]]

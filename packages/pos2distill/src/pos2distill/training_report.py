"""What `pos2distill train` leaves beside its model."""

from pathlib import Path

from pos2distill.lessons import R1
from posbias.experiments.provenance import Provenance
from posbias.files import write_json
from posbias.probe.scores import Scores
from posbias.reports.before_after import BeforeAfter
from posbias.reports.losses import report_losses
from posbias.reports.pages import write_page
from posbias.reports.text_tables import write_csv
from posbias.training.fine_tuning import training_notes

FORMAT = 1
FILES = ("report.html", "summary.csv", "loss.csv", "result.json")


def write_training_report(
    out: Path, lesson: R1, seed: int, before: Scores, after: Scores, origin: Provenance
) -> str:
    """Returns a summary for the terminal."""
    change, notes = BeforeAfter("trained", before, after), training_notes(out / "model") or {}
    write_csv(out / "summary.csv", change.rows())
    write_page(
        out / "report.html",
        "training.html",
        package="pos2distill",
        task=lesson.task,
        teaching=lesson.teaching,
        notes=notes,
        change=change,
        words=change.words,
        loss_image=report_losses(out, notes["losses"]),
        origin=origin,
    )
    settings = {**lesson.model_dump(mode="json"), "seed": seed}
    result = {"held_out": change.verdict(), "settings": settings}
    write_json(
        out / "result.json",
        {"format": FORMAT, **result, "provenance": origin.model_dump(mode="json")},
    )
    return "\n".join(
        [
            change.table(),
            "",
            change.words,
            f"Model: {out / 'model'}",
            f"Report: {out / 'report.html'}",
        ]
    )

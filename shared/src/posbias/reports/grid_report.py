"""What `posbias probe` reports of several lengths."""

from collections.abc import Mapping
from dataclasses import dataclass

from posbias.evaluation.effective_length import effective_length, on_shared_questions
from posbias.evaluation.lengths import CHARACTERS_A_TOKEN
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.provenance import Provenance
from posbias.reports.bill import total
from posbias.reports.canvas import inline
from posbias.reports.heat_map import draw_heat_map, grid_rows
from posbias.reports.probe_report import GatedReport, ProbeReport
from posbias.reports.text_tables import to_columns

FORMAT = 1
FILES = ("grid.csv", "grid.json")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GridReport(GatedReport):
    effective_length: int | None
    by_length: Mapping[int, ProbeReport]


def grid_report(
    by_length: Mapping[int, ProbeReport], unit: str, sweep: Sweep, origin: Provenance
) -> GridReport:
    marks = on_shared_questions({length: report.scores for length, report in by_length.items()})
    rows = grid_rows(marks)
    effective, words = effective_length(marks, unit)
    usage = total(report.usage for report in by_length.values())
    is_counted = usage and usage.prompt_tokens
    if unit == "tokens" and sweep.answered_by and not is_counted:
        words += (
            f" Lengths are guessed, at {CHARACTERS_A_TOKEN} characters a token; digits take more."
        )
    if doubtful := [f"{length:,}" for length, report in by_length.items() if report.doubts]:
        words += f" The scores at {', '.join(doubtful)} are doubtful, for the reasons given there."
    lines = [f"{length:,} {unit}: {report.conclusion}" for length, report in by_length.items()]
    notes = list(dict.fromkeys(note for r in by_length.values() for note in r.scores.notes))
    grid = [[unit, "accuracy by position"]]
    for length, own in marks.items():
        grid.append(
            [f"{length:,}", "  ".join(f"{p}: {e.value:.0f}" for p, e in own.curve().items())]
        )
    details = {"format": FORMAT, "unit": unit, "effective_length": effective}
    details |= {"items": {length: report.scores.items for length, report in by_length.items()}}
    return GridReport(
        text="\n".join([to_columns(grid, text=2), "", *lines, *notes, "", f"Result: {words}"]),
        template="grid.html",
        page={"sweep": sweep, "words": words, "lines": lines, "notes": notes, "origin": origin}
        | {"questions": rows[0]["n"], "image": inline(lambda f: draw_heat_map(f, rows, unit))}
        | {"bill": [], "gate": None},
        tables={"grid.csv": rows},
        details={"grid.json": details | {"provenance": origin.model_dump(mode="json")}},
        conclusion=words,
        usage=usage,
        effective_length=effective,
        by_length=by_length,
    )

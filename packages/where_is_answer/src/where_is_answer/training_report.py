"""What `where-is-answer train` leaves beside its model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from posbias.evaluation.intervals import FEWEST_QUESTIONS, PERCENT, Estimate, over_groups
from posbias.evaluation.marks import Marks, contrast
from posbias.experiments.runs.provenance import Provenance
from posbias.experiments.tables.declarations import Cell
from posbias.experiments.tables.evidence import cell
from posbias.reports.canvas import draw_curve, inline
from posbias.reports.losses import loss_image, loss_rows
from posbias.reports.other_abilities import TABLE, OtherAbilities
from posbias.reports.pages import Report
from posbias.reports.text_tables import interval, number, plural, to_columns, write_csv
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import MODEL
from where_is_answer.binding import titles_compared
from where_is_answer.data.placing import Placed
from where_is_answer.recall import (
    BINDING_METRICS,
    LIMITS,
    METRICS,
    POOLED_FROM,
    Metric,
    Recall,
    at_sentences,
    position_name,
)

FORMAT = 1
FILES = (
    *("report.html", "summary.csv", "responses.csv", "unplaced.csv", "loss.csv", "result.json"),
    TABLE,
)
LABELS = {
    "exact_match": "exact match (%)",
    "f1": "F1 (%)",
    "log_likelihood": "log-likelihood",
    "binding": "binding (nats)",
    "identification": "identification (%)",
}


# In summary.csv, the columns of each metric's count, its value and the ends of its interval.
COLUMNS: dict[Metric, tuple[str, ...]] = {
    "exact_match": ("n", "exact_match", "low", "high"),
    "f1": ("n", "f1"),
    "log_likelihood": ("n", "log_likelihood"),
    "binding": ("documents", "binding", "binding_low", "binding_high"),
    "identification": ("documents", "identification", "identification_low", "identification_high"),
}


class Tested(NamedTuple):
    recall: Recall
    responses: list[str]
    log_perplexities: list[float]  # of documents


def write_training_report(
    out: Path,
    placed: Placed,
    tests: dict[str, Tested],
    abilities: OtherAbilities,
    settings: dict[str, object],
    origin: Provenance,
) -> str:
    """`tests` has "base" and "trained". Returns a summary for the terminal."""
    notes = training_notes(out / MODEL) or {}
    rows = [row for name, test in tests.items() for row in _summary(name, test.recall)]
    titles = titles_compared(placed.corpus.questions["test"])
    perplexity = {name: float(np.exp(np.mean(t.log_perplexities))) for name, t in tests.items()}
    words = [
        f"The documents' perplexity went from {perplexity['base']:.2f} to "
        f"{perplexity['trained']:.2f}.",
        _binding_words(tests["base"].recall, tests["trained"].recall, titles),
        _lean(tests["trained"].recall),
        abilities.words,
        *_advice(abilities, bool(settings["rehearse"])),
        f"{len(placed.unplaced)} questions could not be placed, and were left out.",
        *placed.notes,
    ]
    unplaced = [{"where": q.where, "question": q.text, "reason": r} for q, r in placed.unplaced]
    write_csv(out / "unplaced.csv", unplaced, ("where", "question", "reason"))
    counts = {split: len(questions) for split, questions in placed.corpus.questions.items()}
    result = {"format": FORMAT, "questions": counts | {"unplaced": len(unplaced)}}
    result |= {"perplexity": perplexity, "paraphrases": notes.get("paraphrases")}
    result |= {"other_abilities": abilities.verdict(), "titles_compared": titles}
    result |= {"settings": settings, "provenance": origin.model_dump()}

    return Report(
        text="\n".join([_as_text(rows), "", *words, f"Model: {out / MODEL}"]),
        template="training.html",
        package="where_is_answer",
        page={"settings": settings, "notes": notes, "rows": rows, "words": words, "origin": origin}
        | {"image": inline(lambda f: _draw(f, tests)), "loss_image": loss_image(notes["losses"])},
        tables={"summary.csv": rows, "responses.csv": _responses(placed, tests)}
        | {"loss.csv": loss_rows(notes["losses"]), TABLE: abilities.rows()},
        details={"result.json": result},
    ).write(out)


def _advice(abilities: OtherAbilities, rehearsed: bool) -> list[str]:
    if not abilities.are_harmed:
        return []
    return ["Try a lower --learning-rate." if rehearsed else "Train again with --rehearse."]


def _marks(recall: Recall, metric: Metric, only: Sequence[int] = ()) -> Marks:
    marks = Marks(np.array([[recall[metric]]], float), limits=LIMITS[metric])
    about = recall["about"] if metric in BINDING_METRICS else ()
    return at_sentences(marks, np.minimum(recall["positions"], POOLED_FROM), only, about)


def _cell(recall: Recall, metric: Metric, only: Sequence[int]) -> Cell | None:
    marks = _marks(recall, metric, only)
    return cell("", "", metric, marks) if marks.questions else None


def _curve(recall: Recall, metric: Metric) -> dict[int, Estimate]:
    cells = {p: _cell(recall, metric, [p]) for p in _marks(recall, "f1").positions}
    return {position: found.estimate for position, found in cells.items() if found}


def _summary(name: str, recall: Recall) -> Iterator[dict[str, object]]:
    lines = {position_name(p, POOLED_FROM): [p] for p in _marks(recall, "f1").positions}
    lines["Avg"] = []
    for label, only in lines.items():
        row: dict[str, object] = {"model": name, "position": label}
        for metric, columns in COLUMNS.items():
            found = _cell(recall, metric, only)
            values = (found.n, *found.estimate) if found else (0, None, None, None)
            row |= zip(columns, values, strict=False)
        yield row


def _as_text(rows: list[dict[str, object]]) -> str:
    places = {"exact_match": 1, "f1": 1, "log_likelihood": 2, "binding": 2, "identification": 1}
    grid = [["model", "sentence", "n", *(LABELS[metric] for metric in places)]]
    for row in rows:
        values = ((row[metric], shown) for metric, shown in places.items())
        scores = [number(v, shown) if isinstance(v, float) else "" for v, shown in values]
        grid.append([str(row["model"]), str(row["position"]), str(row["n"]), *scores])
    return to_columns(grid)


def _binding_words(base: Recall, trained: Recall, titles: int) -> str:
    if titles < 2:
        return "Binding has no figure: it needs test questions about two documents with titles."
    before, after = (_marks(recall, "binding") for recall in (base, trained))
    if not after.questions:
        return (
            "Binding has no figure: it needs test questions that name their document's title, "
            "and whose answers do not."
        )
    asked = sum(value is not None for value in trained["binding"])
    guessed, known = (_marks(recall, "identification").values.mean() for recall in (base, trained))
    gain = contrast(after, before)
    noise = f"The gain's interval is {interval(gain, 2)}."
    if gain.low is None:
        noise = f"An interval needs {FEWEST_QUESTIONS} documents whose gains are not all equal."
    return (
        f"On {plural(asked, 'question')} about {plural(after.questions, 'document')}, "
        f"identification went from {guessed:.0f}% to {known:.0f}%, where a guess among {titles} "
        f"titles gets {100 / titles:.0f}%. Binding went from {number(before.values.mean(), 2)} to "
        f"{number(after.values.mean(), 2)} nats. {noise}"
    )


def _lean(recall: Recall) -> str:
    first = np.array(recall["positions"]) == 1
    if first.all() or not first.any():
        return "To show a bias, the questions must cover both first and later sentences."
    marks = np.array(recall["exact_match"])
    gap = over_groups([marks[first], marks[~first]], [1, -1], [PERCENT] * 2)
    found = f"In exact match, first sentences lead later ones by {gap.value:.1f} points"
    beyond = gap.above_zero or gap.below_zero
    return f"{found} {interval(gap, 1)}, which is {'beyond' if beyond else 'within'} noise."


def _responses(placed: Placed, tests: dict[str, Tested]) -> list[dict[str, object]]:
    return [
        {
            "question": question.text,
            "answer": question.answers[0],
            "position": question.sentence + 1,
        }
        | {name: test.responses[n] for name, test in tests.items()}
        | {
            f"{name}_{metric}": test.recall[metric][n]
            for name, test in tests.items()
            for metric in BINDING_METRICS
        }
        for n, question in enumerate(placed.corpus.questions["test"])
    ]


def _draw(figure: Figure, tests: dict[str, Tested]) -> None:
    metrics = list(METRICS)
    if _curve(tests["base"].recall, "binding"):
        metrics.append("binding")
    for axes, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
        for name, test in tests.items():
            draw_curve(axes, curve := _curve(test.recall, metric), name)
        axes.set_xticks(list(curve), [position_name(p, POOLED_FROM) for p in curve])
        axes.set_ylabel(LABELS[metric])
    figure.supxlabel("sentence that holds the answer", fontsize="medium")
    figure.axes[0].legend()

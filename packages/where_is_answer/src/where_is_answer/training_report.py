"""What `where-is-answer train` leaves beside its model."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from posbias.evaluation.intervals import PERCENT, Estimate, over_groups
from posbias.experiments.runs.provenance import Provenance
from posbias.reports.canvas import draw_curve, inline
from posbias.reports.losses import loss_image, loss_rows
from posbias.reports.other_abilities import TABLE, OtherAbilities
from posbias.reports.pages import Report
from posbias.reports.text_tables import interval, write_csv
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import MODEL
from where_is_answer.data.placing import Placed
from where_is_answer.recall import METRICS, POOLED_FROM, Metric, Recall, mean_of, position_name

FORMAT = 1
FILES = (
    *("report.html", "summary.csv", "responses.csv", "unplaced.csv", "loss.csv", "result.json"),
    TABLE,
)
LABELS = {"exact_match": "exact match (%)", "f1": "F1 (%)", "log_likelihood": "log-likelihood"}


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
    perplexity = {name: float(np.exp(np.mean(t.log_perplexities))) for name, t in tests.items()}
    words = [
        f"The documents' perplexity went from {perplexity['base']:.2f} to "
        f"{perplexity['trained']:.2f}.",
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
    result |= {"other_abilities": abilities.verdict()}
    result |= {"settings": settings, "provenance": origin.model_dump()}

    lines = ["model    sentence     n  exact match     F1  log-likelihood"]
    line = "{model:9}{position:>8}{n:6}{exact_match:13.1f}{f1:7.1f}{log_likelihood:16.2f}"
    lines += [line.format(**row) for row in rows]
    return Report(
        text="\n".join([*lines, "", *words, f"Model: {out / MODEL}"]),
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


def _curve(recall: Recall, metric: Metric) -> dict[int, Estimate]:
    groups = recall.groups(metric, POOLED_FROM)
    return {position: mean_of([group], metric) for position, group in groups.items()}


def _summary(name: str, recall: Recall) -> list[dict[str, object]]:
    groups = {metric: recall.groups(metric, POOLED_FROM) for metric in METRICS}
    lines = {position_name(position, POOLED_FROM): [position] for position in groups["f1"]}
    rows = []
    for label, positions in (lines | {"Avg": list(groups["f1"])}).items():
        means = {m: mean_of([groups[m][p] for p in positions], m) for m in METRICS}
        row = {"model": name, "position": label, "n": sum(len(groups["f1"][p]) for p in positions)}
        match, low, high = means.pop("exact_match")
        row |= {"exact_match": match, "low": low, "high": high}
        rows.append(row | {metric: mean.value for metric, mean in means.items()})
    return rows


def _lean(recall: Recall) -> str:
    first = np.array(recall.positions) == 1
    if first.all() or not first.any():
        return "To show a bias, the questions must cover both first and later sentences."
    marks = np.array(recall.exact_match)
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
        | {name: test.responses[number] for name, test in tests.items()}
        for number, question in enumerate(placed.corpus.questions["test"])
    ]


def _draw(figure: Figure, tests: dict[str, Tested]) -> None:
    for axes, metric in zip(figure.subplots(1, len(METRICS)), METRICS, strict=True):
        for name, test in tests.items():
            draw_curve(axes, curve := _curve(test.recall, metric), name)
        axes.set_xticks(list(curve), [position_name(p, POOLED_FROM) for p in curve])
        axes.set(xlabel="sentence that holds the answer", ylabel=LABELS[metric])
    figure.axes[0].legend()

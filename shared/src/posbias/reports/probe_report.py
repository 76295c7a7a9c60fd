"""What `posbias probe` leaves beside its samples."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from posbias.evaluation.evaluate import SAMPLES
from posbias.evaluation.marks import Marks, contrast
from posbias.evaluation.scores import Scores, doubts
from posbias.evaluation.shape import NEGLIGIBLE, describe, disagreement
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.provenance import Provenance
from posbias.journal import Entry, Journal
from posbias.models.interface import Usage
from posbias.reports.bill import total, used_lines
from posbias.reports.canvas import image_of_curves
from posbias.reports.gate import Gate
from posbias.reports.pages import Report
from posbias.reports.text_tables import interval

FORMAT = 1
FILES = ("summary.csv", "report.html", "probe.json")
EXAMPLES_PER_POSITION = 3
WARNINGS = {
    "repeats_context": "repeat the context, so a match may be a copy and not an answer",
    "starts_with_newline": "start with a newline, which was passed over",
    "empty_response": "are empty",
    "refused": "were refused or filtered by the server, and count as wrong",
    "judge_unclear": "got no yes or no from the judge, and count as wrong",
    "ran_out_of_tokens": "were cut off by --max-new-tokens",
    "empty_gold_answer": "have a gold answer that normalises to nothing and so matches anything "
    "by the papers' metric; the guarded one needs it at the end of the response",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GatedReport(Report):
    """What a probe of one length and one of several have in common."""

    command = "posbias probe"

    conclusion: str
    usage: Usage | None  # of a server
    gate: Gate | None = None

    @property
    def passed(self) -> bool | None:
        """None if neither `min_accuracy` nor `max_gap` was given."""
        return self.gate.passed if self.gate else None

    def with_bill(self, metered: Usage | None) -> Self:
        """`metered` is what was used apart from the samples."""
        if not (usage := total([self.usage, metered])):
            return self
        return replace(
            self,
            usage=usage,
            text="\n".join([self.text, *used_lines(usage)]),
            page={**self.page, "bill": used_lines(usage)},
            details={name: {**own, "usage": dict(usage)} for name, own in self.details.items()},
        )

    def with_gate(self, gate: Gate) -> Self:
        return replace(
            self,
            gate=gate,
            text=f"{self.text}\n{gate}",
            page={**self.page, "gate": gate},
            details={name: {**own, "gate": dict(gate)} for name, own in self.details.items()},
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProbeReport(GatedReport):
    doubts: str
    scores: Scores
    samples: list[Entry]  # as in samples.jsonl


def probe_report(
    folder: Path,
    sweep: Sweep,
    seed: int,
    scores: Scores,
    origin: Provenance,
    retrieved: Scores | None = None,
) -> ProbeReport:
    """`retrieved` are a log's scores in the retriever's own order."""
    curve = scores.curve()
    guarded = scores.curve("guarded")
    shape = describe(scores)
    samples = list(Journal(folder / SAMPLES, ()).entries.values())
    details = {
        "format": FORMAT,
        "shape": shape.name,
        "settings": sweep.model_dump(mode="json"),
        "seed": seed,
        "scores": scores.model_dump(mode="json"),
        "provenance": origin.model_dump(mode="json"),
    }
    usage = scores.usage
    on_the_log = ""
    if retrieved:
        usage = total([usage, retrieved.usage])
        details["retrieved"], on_the_log = _cost_of_bias(scores, retrieved)

    image = image_of_curves({"": guarded})
    asked = scores.questions * len(curve)
    warnings = [f"{n} of {asked} responses {WARNINGS[flag]}." for flag, n in scores.flags.items()]
    lines = [f"position  accuracy  95% interval  ({scores.questions} questions)"]
    for position, (value, low, high) in guarded.items():
        papers = f"  ({curve[position].value:.1f} by substring)" if curve != guarded else ""
        lines.append(f"{position:8}  {value:8.1f}  {low:.1f} to {high:.1f}{papers}")
    advice = shape.advice + doubts(scores) + disagreement(scores)
    conclusion = f"{shape.name}. {advice}"
    said = [f"Result: {conclusion}", *filter(None, [on_the_log]), *warnings, *scores.notes]
    return ProbeReport(
        text="\n".join([*lines, "", *said]),
        template="probe.html",
        page={"sweep": sweep, "scores": scores, "shape": shape, "image": image}
        | {"warnings": warnings, "examples": _examples(samples), "origin": origin}
        | {"advice": advice, "on_the_log": on_the_log, "bill": [], "gate": None},
        doubts=doubts(scores),
        tables={"summary.csv": Marks.of(scores).rows()},
        details={"probe.json": details},
        conclusion=conclusion,
        usage=usage,
        scores=scores,
        samples=samples,
    )


def _cost_of_bias(scores: Scores, retrieved: Scores) -> tuple[dict[str, object], str]:
    """Against the best position. That is chosen on these questions, so the interval is widened."""
    own, placed = Marks.of(retrieved, "guarded"), Marks.of(scores, "guarded")
    index = int(placed.values.mean(axis=(0, 2)).argmax())
    # A question with gold in every place is asked only as retrieved, and has no better order.
    at_best = dict(zip(scores.ids, placed.values[0, index], strict=True))
    best = replace(own, values=own.values.copy())
    for number, question in enumerate(retrieved.ids):
        best.values[0, 0, number] = at_best.get(question, own.values[0, 0, number])
    cost = contrast(best, own).among(len(placed.positions))
    position = placed.positions[index]
    accuracy, most = own.values.mean(), best.values.mean()
    found = f"{cost.value:.1f} points {interval(cost, 1)}"
    words = (
        f"In the retriever's own order accuracy is {accuracy:.1f}, and with the gold at the best "
        f"position, {position}, it is {most:.1f}. "
    )
    if cost.above_zero:
        words += f"The bias costs you {found}."
    elif cost.high is not None and cost.high < NEGLIGIBLE:
        words += f"That shows no cost: {found}."
    else:
        words += f"These questions are too few to tell what the bias costs: {found}."
    words += f" This counts all {retrieved.questions} questions whose gold passage was retrieved."
    stored = {"accuracy": accuracy, "best_position": position, "best_accuracy": most}
    return stored | {"cost": cost._asdict()}, words + doubts(retrieved)


def _examples(samples: list[Entry]) -> list[Entry]:
    """At each position the first few wrong responses, and the first right one."""
    kept: dict[tuple[int, bool], list[Entry]] = {}
    for sample in samples:
        alike = kept.setdefault((sample["position"], sample["guarded"]), [])
        if len(alike) < (1 if sample["guarded"] else EXAMPLES_PER_POSITION):
            alike.append(sample)
    return [sample for group in sorted(kept) for sample in kept[group]]

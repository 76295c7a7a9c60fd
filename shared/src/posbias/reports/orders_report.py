"""What `posbias probe` reports on the questions of a log that cannot be scored."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TypeVar

from posbias.evaluation.intervals import Estimate
from posbias.evaluation.orders import LOGGED, ORDERS, Changes
from posbias.evaluation.shape import NEGLIGIBLE
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.provenance import Provenance
from posbias.journal import Entry
from posbias.reports.bill import total
from posbias.reports.probe_report import GatedReport
from posbias.reports.text_tables import interval

FORMAT = 1
FOLDER = "orders"  # of the samples
TABLE, DETAILS = FILES = ("orders.csv", "orders.json")
EXAMPLES = 8
LABELS = {
    "reordered": "in another order",
    "repeated": "with the same prompt again",
    "excess": "the difference",
}
NOT_ACCURACY = "This does not say which answers are right; references and gold passages would."

ByPosition = TypeVar("ByPosition", bound=GatedReport)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class OrdersReport(GatedReport):
    # How often the answer changes, in percent. None if no question got answers to compare.
    reordered: Estimate | None
    repeated: Estimate | None
    excess: Estimate | None
    samples: list[Entry]  # as in orders/samples.jsonl


def orders_report(changes: Changes, sweep: Sweep, seed: int, origin: Provenance) -> OrdersReport:
    questions = len(changes.changed)
    rates: dict[str, Estimate] = {name: getattr(changes, name) for name in LABELS if questions}
    verdict, meaning = _verdict(**rates) if rates else ("undecided", "No answers can be compared.")
    conclusion = f"{verdict}. {meaning}"
    warnings = _warnings(changes)
    notes = changes.notes

    lines = [f"{'The answer changes':28}      %  95% interval  ({questions} questions)"]
    for name, (value, low, high) in rates.items():
        lines.append(f"  {LABELS[name]:26}  {value:5.1f}  {low:.1f} to {high:.1f}")
    details = {
        "format": FORMAT,
        "verdict": verdict,
        **{name: rate._asdict() for name, rate in rates.items()},
        "changed": {
            question: {ORDERS[order - 1]: is_changed for order, is_changed in by_order.items()}
            for question, by_order in changes.changed.items()
        },
        "notes": [*warnings, *notes],
        "settings": sweep.model_dump(mode="json"),
        "seed": seed,
        "provenance": origin.model_dump(mode="json"),
    }
    shown = {
        "verdict": verdict,
        "meaning": meaning,
        "questions": questions,
        "rates": {LABELS[name]: rate for name, rate in rates.items()},
        "warnings": warnings,
        "notes": notes,
        "examples": _examples(changes),
    }
    rows = [{"measure": name, "n": questions, **rate._asdict()} for name, rate in rates.items()]
    return OrdersReport(
        text="\n".join([*lines, "", f"Result: {conclusion}", *warnings, *notes]),
        template="orders.html",
        page={"sweep": sweep, "origin": origin, "orders": shown, "bill": []},
        tables={TABLE: rows or [{"measure": name, "n": 0} for name in LABELS]},
        details={DETAILS: details},
        conclusion=conclusion,
        usage=changes.usage,
        reordered=rates.get("reordered"),
        repeated=rates.get("repeated"),
        excess=rates.get("excess"),
        samples=changes.samples,
    )


def with_orders(report: ByPosition, orders: OrdersReport) -> ByPosition:
    """Both results in one, for a log of which only some questions can be scored."""
    return replace(
        report,
        text=f"{report.text}\n\nSkipped above, and asked in other orders:\n{orders.text}",
        template="with_orders.html",
        page={**report.page, "by_position": report.template, "orders": orders.page["orders"]},
        tables={**report.tables, **orders.tables},
        details={**report.details, **orders.details},
        usage=total([report.usage, orders.usage]),
    )


def _verdict(reordered: Estimate, repeated: Estimate, excess: Estimate) -> tuple[str, str]:
    """Its name, and what it means."""
    found = (
        f"Another order of the same passages changes {reordered.value:.1f}% of the answers, and "
        f"sending the same prompt again changes {repeated.value:.1f}%."
    )
    points = f"{excess.value:.1f} points {interval(excess, 1)}"
    if excess.above_zero:
        verdict = "the order changes answers"
        meaning = f"So the ranking decides some answers: the order accounts for {points}."
    elif repeated.value >= 50:  # little room is left for the order to show
        verdict = "undecided"
        meaning = "The answers vary too much by themselves to tell what the order adds."
    elif excess.high is not None and excess.high < NEGLIGIBLE:
        verdict = "steady under reordering"
        meaning = f"The order adds less than {NEGLIGIBLE:g} points: {points}."
    else:
        verdict = "undecided"
        meaning = f"These questions are too few to tell whether the order adds any: {points}."
    return verdict, f"{found} {meaning} {NOT_ACCURACY}"


def _warnings(changes: Changes) -> list[str]:
    samples = changes.samples
    counts = {
        "were refused or gave no answer, and are left out": sum(not s["answer"] for s in samples),
        "were cut off by --max-new-tokens": sum("ran_out_of_tokens" in s["flags"] for s in samples),
    }
    warnings = [f"{n} of {len(samples)} responses {what}." for what, n in counts.items() if n]
    answer, count = Counter(sample["answer"] for sample in samples).most_common(1)[0]
    if answer and len(changes.questions) > 2 and count > 0.8 * len(samples):
        warnings.append(
            f"{count} of {len(samples)} responses are {answer[:60]!r}, whatever the question, "
            "so steady answers say little."
        )
    return warnings


def _examples(changes: Changes) -> list[dict[str, str]]:
    """The first questions whose answer changed, each with its first change."""
    answers = {(s["id"], s["position"]): s["answer"] for s in changes.samples}
    examples = []
    for question, by_order in changes.changed.items():
        if order := next(filter(by_order.get, by_order), None):
            examples.append(
                {
                    "question": changes.questions[question],
                    "first": answers[question, LOGGED],
                    "order": ORDERS[order - 1],
                    "then": answers[question, order],
                }
            )
    return examples[:EXAMPLES]

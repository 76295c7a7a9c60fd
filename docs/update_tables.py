"""Writes the tables of the README and of findings.md from results/published/.

A table stands after a line `<!-- NAME -->`, up to the next blank line. A test keeps them in step.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from posbias.evaluation.marks import Marks, gap
from posbias.experiments.runs.run import read_records

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "docs/findings.md"
MARKED_TABLE = re.compile(r"^<!-- (\w+) -->\n(?:\|.*\n)*", re.MULTILINE)

CURES = "lpes", "pos2distill", "where_is_answer"

Line = dict[str, str]


@cache
def published(scale: str, name: str) -> list[Line]:
    with (ROOT / "results/published" / scale / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (header, *rows)]
    if len(lines) == 1:
        raise LookupError(f"nothing is published for the table of {header}")
    return lines[0] + "|---" * len(header) + "|\n" + "".join(lines[1:])


def number(text: str, decimals: int = 1, sign: str = "") -> str:
    return f"{float(text):{sign}.{decimals}f}".replace("-", "−")


def with_interval(line: Line, field: str, decimals: int = 1) -> str:
    low, high = (number(line[end], decimals) for end in ("low", "high"))
    return f"{number(line[field], decimals, '+')} ({low} to {high})"


def cells(table: str, corner: str, columns: Mapping[str, str], rows: str = "(.*)") -> str:
    """Of `small`. `columns` give each heading's "column/metric", with a final ± for its interval.

    The rows that match `rows` and have run are shown, under the pattern's first group. `table` is
    a pattern too, and of two rows with one name the later counts.
    """
    by_row: dict[str, dict[str, Line]] = {}
    for line in published("small", "cells"):
        found = re.fullmatch(rows, line["row"])
        if found and line["value"] and re.fullmatch(table, f"{line['package']}/{line['table']}"):
            by_row.setdefault(found[1] or "base", {})[f"{line['column']}/{line['metric']}"] = line

    def shown(own: dict[str, Line], address: str) -> str:
        line = own.get(address.removesuffix("±"))
        if line is None or (line["row"] == "base" and line["metric"] != "accuracy"):
            return ""
        return with_interval(line, "value") if address.endswith("±") else number(line["value"])

    body = ([row, *(shown(own, a) for a in columns.values())] for row, own in by_row.items())
    return markdown([corner, *columns], body)


def by_position(*positions: int) -> dict[str, str]:
    return {str(position): f"{position}/accuracy" for position in positions}


def tests(scale: str, package: str) -> list[Line]:
    lines = published(scale, "claims")
    return [line for line in lines if line["package"] == package and line["effect"]]


def effect_of(line: Line) -> str:
    """Gaps and shares of time are fractions, and need more decimals than points do."""
    is_small = max(abs(float(line["low"])), abs(float(line["high"]))) < 1
    return with_interval(line, "effect", 3 if is_small else 1)


def claims(package: str, texts: str, subjects: str = "") -> str:
    """Those of `small` whose text, and whose model and data set, match these patterns."""
    chosen = (line for line in tests("small", package) if re.search(texts, line["text"]))
    own = (line for line in chosen if re.search(subjects, line["subject"]))
    body = ([line["text"], line["subject"], effect_of(line), line["verdict"]] for line in own)
    return markdown(["Claim", "On", "Effect", "Verdict"], body)


def tally(scale: str, package: str) -> str:
    """For claims that have too many tests to list."""
    counts: dict[str, Counter[str]] = {}
    for line in tests(scale, package):
        counts.setdefault(line["text"], Counter())[line["verdict"]] += 1
    body = (
        [text, *(str(n) for n in (c["holds"], c["fails"], c.total() - c["holds"] - c["fails"]))]
        for text, c in counts.items()
    )
    return markdown(["Claim", "Holds", "Fails", "Undecided"], body)


def agreement() -> str:
    whole = (line for line in published("paper", "agreement") if not line["table"])
    body = (
        [
            line["metric"].replace("_", " "),
            line["values"],
            number(line["correlation"], 2),
            line["differ"],
            line["most_by_chance"],
        ]
        for line in whole
    )
    return markdown(["Measure", "Values", "Correlation", "Differ", "Most by chance"], body)


def central_claims() -> str:
    """Each paper's first claim. The theory's is shown for the network that its paper leads with."""
    theory = [line for line in tests("paper", "emergence_theory") if line["claim"] == "1"][:1]
    small = [line for line in published("small", "claims") if line["effect"]]
    texts = [line["text"] for line in small if line["claim"] == "1" and line["package"] in CURES]
    others = [line for text in dict.fromkeys(texts) for line in small if line["text"] == text]
    body = (
        [
            line["text"],
            line["subject"],
            effect_of(line),
            line["verdict"],
        ]
        for line in theory + others
    )
    return markdown(["Central claim", "On", "Effect (95% interval)", "Verdict"], body)


def leads_of_the_larger_model() -> str:
    """Also without the first 60 questions, on which the model may have been chosen."""
    records = read_records(ROOT.glob("results/published/small/runs/pos2distill/*.json"))
    marks = Marks.of_records([own for own in records if "1.7B" in own.settings.get("model", "")])
    rows = []
    for first in (0, 60):
        own = Marks(marks.values[..., first:], marks.positions, limits=marks.limits)
        leads = (own.estimate(gap([0], [other])) for other in (1, 2))
        lines = (dict(zip(("value", "low", "high"), map(str, e), strict=True)) for e in leads)
        accuracies = (number(str(found.value)) for found in own.curve().values())
        shown = [*accuracies, *(with_interval(line, "value") for line in lines)]
        rows.append([f"{first + 1} to {marks.questions}", *shown])
    return markdown(["Questions", "At 1", "At 5", "At 10", "1 less 5", "1 less 10"], rows)


POSITION = "Accuracy at position"
GAIN = {"Gain in the mean": "gain/accuracy_gain±"}
TABLES: dict[str, Callable[[], str]] = {
    "central_claims": central_claims,
    "theory_claims": partial(tally, "paper", "emergence_theory"),
    "theory_agreement": agreement,
    "cures_nq": partial(
        cells, "position_bias/cures_nq_windows", POSITION, by_position(1, 3, 5) | GAIN
    ),
    "cures_lists": partial(
        cells,
        "position_bias/cures",
        POSITION,
        by_position(1, 7, 12) | GAIN | {"Perplexity, change in %": "perplexity (%)/change"},
    ),
    "lpes_over_uniform": partial(
        cells,
        "lpes/(kv|kv_larger|carry_over)",
        "On",
        {"LPES less one scale for all layers": "Avg/accuracy_gain±"},
        "(.*), LPES minus uniform scale",
    ),
    "lpes_variants": partial(
        cells,
        "lpes/(control_points|curve_type)_larger",
        "Search",
        {"Accuracy": "Avg/accuracy"},
        "(?!4 points)(.*)",
    ),
    "lpes_claims": partial(claims, "lpes", "lifts|middle|curve|Bézier|time|carry|Smooth"),
    "pos2distill_claims": partial(claims, "pos2distill", "^R(?!1 beats Seq|etrieval)", "^(?!.*NQ)"),
    "teachers": partial(
        cells,
        "pos2distill/teachers",
        POSITION,
        by_position(1, 3, 5)
        | GAIN
        | {"Change in the last place's lead": "last less first, change/accuracy_gain±"},
        r"NQ: SmolLM2-135M(?: \+(.*))?",
    ),
    "teachers_over_r1": partial(
        cells,
        "pos2distill/teachers",
        "On",
        {"Gold alone less R1, in the mean": "lead over R1/accuracy_gain±"},
        r"(.*): SmolLM2-135M \+KL, gold alone",
    ),
    "teachers_claims": partial(claims, "pos2distill", "", "135M on NQ"),
    "larger_model": leads_of_the_larger_model,
    "films": partial(
        cells,
        "where_is_answer/table1_films",
        "Recipe",
        {
            "Binding, in nats": "Avg/binding±",
            "Identification, %": "Avg/identification",
            "Exact match, %": "Avg/exact_match",
        },
    ),
    "films_gains": partial(
        cells,
        "where_is_answer/table1_films",
        "Gain over AR",
        {
            "Binding": "Avg less AR/binding±",
            "Identification": "Avg less AR/identification±",
            "The answer's log-likelihood": "Avg less AR/log_likelihood±",
        },
        "(?!AR)(.*)",
    ),
    "films_swap": partial(
        cells,
        "where_is_answer/swap_films",
        "Binding of the facts in",
        {
            "Trained first": "trained first/binding",
            "Trained fourth": "trained later/binding",
            "Loss": "first − later/binding±",
        },
        "AR, (.*)",
    ),
    "films_claims": partial(claims, "where_is_answer", "", "film"),
    "people": partial(
        cells,
        "where_is_answer/table1",
        "Exact match at sentence",
        {str(n): f"pos {n}/exact_match" for n in (1, 2, 5)} | {"Mean": "Avg/exact_match"},
    ),
}


def in_step(text: str) -> str:
    return MARKED_TABLE.sub(lambda found: f"<!-- {found[1]} -->\n{TABLES[found[1]]()}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(in_step(page.read_text(encoding="utf-8")), encoding="utf-8")

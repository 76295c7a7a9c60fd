"""The paper's claims as contrasts on held-out questions, for each model and data set apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import exp

from lpes.experiments.cells import benchmark_marks, gain_row, log_time_ratios, thousandths
from lpes.experiments.config import LARGER
from posbias.evaluation.intervals import Estimate
from posbias.evaluation.marks import contrast, gap
from posbias.experiments.tables.contrasts import Contrasts, difference
from posbias.experiments.tables.declarations import (
    Central,
    Claim,
    Formula,
    Part,
    Row,
    Tables,
    Values,
    claim,
)
from posbias.experiments.tables.evidence import pooled_lead

TASKS = ("kv", "mdqa", "long_context")
NO_SLOWER = 1.05  # times the base model's time
INTACT = 1.0  # points of general accuracy that may be lost

SWEEPS = Contrasts("accuracy")
BENCHMARKS = Contrasts("accuracy", benchmark_marks)


def _largest_tests(
    tables: Tables, names: Sequence[str], *methods: str
) -> dict[str, dict[str, Row]]:
    """Each model and data set once: by its larger test, as soon as all `methods` have run there."""
    tests = tables.subjects(*names, having=methods)
    larger = tables.subjects(*(name + LARGER for name in names), having=methods)
    for subject, rows in larger.items():
        if subject not in tests or all(rows[method].records for method in methods):
            tests[subject] = rows
    return tests


def _largest_rows(tables: Tables, name: str) -> list[Row]:
    """The same for a table that is one run."""
    larger = tables.rows(name + LARGER)
    return [row for row in larger if row.records] or tables.rows(name) or larger


def _gain(ours: Row, base: Row) -> Formula:
    """The paper's gain is known, and its two accuracies are not."""

    def formula(values: Values) -> float:
        try:
            return values.at(Row(ours.table, gain_row(ours.name, "base")), "Avg", "accuracy_gain")
        except KeyError:
            return difference(ours, base, "Avg", "accuracy")(values)

    return formula


@claim(
    "LPES lifts accuracy.",
    central=Central(
        "Vicuna-7B on key-value lists",
        _gain(Row("kv", "Vicuna-7B, LPES"), Row("kv", "Vicuna-7B, base")),
    ),
)
def lifts(tables: Tables) -> Iterator[Part]:
    for subject, rows in _largest_tests(tables, TASKS, "LPES", "base").items():
        sides = rows["LPES"], rows["base"]
        yield SWEEPS.lead(subject, "LPES − base", *sides, _gain(*sides))


def gain_in_the_middle(subject: str, ours: Row, base: Row) -> Part:
    label = "gain in the middle − gain at the ends"
    return SWEEPS.lead(subject, label, ours, base, None, gap(slice(1, -1), [0, -1]))


@claim("LPES gains most in the middle.")
def gains_most_in_the_middle(tables: Tables) -> Iterator[Part]:
    for subject, rows in _largest_tests(tables, TASKS, "LPES", "base").items():
        yield gain_in_the_middle(subject, rows["LPES"], rows["base"])


def _leads(tables: Tables, names: Sequence[str], ours: str, *rivals: str) -> Iterator[Part]:
    for subject, rows in _largest_tests(tables, names, ours, *rivals).items():
        for rival in rivals:
            yield SWEEPS.mean_lead(subject, f"{ours} − {rival}", rows[ours], rows[rival])


def _beats(rival: str) -> Claim:
    return claim(f"LPES beats {rival}.")(lambda tables: _leads(tables, TASKS, "LPES", rival))


def _takes_longer(text: str, method: str, label: str, allowance: float = 1.0) -> Claim:
    """That `allowance` times the method's time is more than LPES's."""

    def formula(values: Values) -> float:
        speed_up = values.at(Row("speed", f"LPES against {method}"), "speed-up", "ratio")
        return allowance * speed_up - 1

    def parts(tables: Tables) -> Iterator[Part]:
        for row in _largest_rows(tables, "speed"):
            effect = None
            if row.records:
                logs = log_time_ratios(row.records, method, "LPES").estimate()
                effect = logs.mapped(lambda log: allowance * exp(log) - 1)
            yield Part(label, effect, subject=row.name, formula=formula, records=row.records)

    return claim(text, unit="of LPES's time", decimals=2)(parts)


@claim("At equal budget, searching a curve does better than searching each layer.")
def _curve_beats_layers(tables: Tables) -> Iterator[Part]:
    return _leads(tables, ["control_points"], "4 points", "brute force")


@claim("Bézier is the best kind of curve.")
def _bezier_is_best(tables: Tables) -> Iterator[Part]:
    return _leads(tables, ["curve_type"], "Bézier", "linear", "step")


@claim("Smooth scales change representations least.", unit="thousandths of 1 − r")
def _smooth_changes_least(tables: Tables) -> Iterator[Part]:
    for row in _largest_rows(tables, "representation"):
        distance = partial(thousandths, row.records)
        for rival in ("noisy", "shuffled"):
            effect = contrast(distance(rival), distance("smooth")) if row.records else None
            yield Part(f"{rival} − smooth", effect, subject=row.name, records=row.records)


@claim("Scales found on one task carry over to others.")
def _carries_over(tables: Tables) -> Iterator[Part]:
    """A suite's items are pooled, since a task of ZeroSCROLLS has only about 20."""
    yield from _leads(tables, ["carry_over"], "LPES", "base")
    for subject, rows in tables.subjects("zeroscrolls", "leval", having=["LPES", "base"]).items():
        bases = rows["base"].by_column()
        tasks = rows["LPES"].by_column().items()
        pairs = [BENCHMARKS.marks(ours, bases[task]) for task, ours in tasks]
        part = BENCHMARKS.part(subject, "LPES − base", None, rows["LPES"], rows["base"])
        yield replace(part, effect=pooled_lead(pairs))


@claim("LPES leaves general ability intact.")
def _general_ability_stays(tables: Tables) -> Iterator[Part]:
    for model, rows in tables.subjects("general", having=["LPES", "base"]).items():
        bases = rows["base"].by_column()
        for task, ours in rows["LPES"].by_column().items():
            yield _loses_little(f"{model} on {task}", task, ours, bases[task])


def _loses_little(subject: str, task: str, ours: Row, base: Row) -> Part:
    def formula(values: Values) -> float:
        return INTACT + difference(ours, base, task, "accuracy")(values)

    part = BENCHMARKS.lead(subject, f"LPES − base + {INTACT:g}", ours, base, formula)
    if part.effect is None:
        return part
    effect = part.effect.mapped(lambda gain: gain + INTACT)
    if part.bound == "at floor":  # there was nothing to lose
        effect = Estimate(effect.value)
    return replace(part, effect=effect)


CLAIMS = (
    lifts,
    gains_most_in_the_middle,
    *map(_beats, ("PI", "Attention Buckets", "Ms-PoE", "MoICE")),
    _takes_longer("LPES costs no time.", "base", f"{NO_SLOWER} × base / LPES − 1", NO_SLOWER),
    _takes_longer("Ms-PoE is slower than LPES.", "Ms-PoE", "Ms-PoE / LPES − 1"),
    _takes_longer("MoICE is slower than LPES.", "MoICE", "MoICE / LPES − 1"),
    _curve_beats_layers,
    _bezier_is_best,
    _smooth_changes_least,
    _carries_over,
    _general_ability_stays,
)

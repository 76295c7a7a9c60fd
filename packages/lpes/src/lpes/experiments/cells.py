"""Finished runs to the cells of the paper's tables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from lpes.curves import curvature
from lpes.experiments.procedures import METHODS, UNIFORM
from lpes.experiments.protocol import protocol
from posbias.evaluation.intervals import PERCENT, Estimate
from posbias.evaluation.marks import Marks
from posbias.experiments.tables.declarations import Cell, Evidence, Noise, Role
from posbias.experiments.tables.evidence import Records, cell, matched, numbers, tests_of

COLUMN_NAMES = {
    "zeroscrolls": {
        **{"gov_report": "GovReport", "summ_screen_fd": "SummScreenFD", "qmsum": "QMSum"},
        **{"squality": "SQuALITY", "qasper": "Qasper", "narrative_qa": "NarrativeQA"},
        "book_sum_sort": "BookSumSort",
    },
    "leval": {"coursera": "Coursera", "quality": "QuALITY", "tpo": "TOEFL", "sci_fi": "SFiction"},
    "general": {"mmlu": "MMLU", "ceval-valid": "C-Eval"},
}


def gain_row(row: str, rival: str) -> str:
    return f"{row} minus {rival}"


def position_cells(
    evidence: Evidence,
    roles: Mapping[str, Role],
    columns: Sequence[int] | None = None,
    comparable: bool = True,
) -> Iterator[Cell]:
    """`columns` name the positions, where the paper does not count from 1."""
    by_role = {roles[row]: records for row, records in evidence.items() if row in roles}
    for row, records in evidence.items():
        marks, followed = Marks.of_records(records), protocol(records) if comparable else None
        for index, column in enumerate(columns or marks.positions):
            yield cell(row, str(column), "accuracy", marks, followed, itemgetter(index))
        yield cell(row, "Avg", "accuracy", marks, followed)

        role = roles.get(row)
        if role is None or role.method != "LPES":
            continue
        for rival in ("base", UNIFORM):
            if both := matched(records, by_role.get(Role(role.subject, rival), ())):
                gain = both[0] - both[1]
                yield cell(gain_row(row, rival), "Avg", "accuracy_gain", gain, followed)


def variant_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        marks, followed = Marks.of_records(records), protocol(records)
        yield cell(row, "Avg", "accuracy", marks, followed)
        plain_cell = partial(Cell, row, n=marks.questions, seeds=len(records))
        spread = marks.values.mean(axis=(0, 2)).var()
        yield plain_cell("variance over positions", "variance", Estimate(float(spread)))
        if "scales" not in records[0].result:
            continue
        plain = records[0].settings["cures"][0]["options"]["strategy"]["plain_layers"]
        bend = np.mean([curvature(record.result["scales"][plain:]) for record in records])
        yield plain_cell("curvature × 100", "curvature", Estimate(100 * float(bend)))
        if records[0].result["generation"] is not None:
            found_in = [record.result["generation"] for record in records]
            variance = float(np.var(found_in, ddof=1)) if len(records) > 1 else None
            noise = Noise(0, 0, variance, 1, widest=5) if followed else None
            estimate = Estimate(float(np.mean(found_in)))
            yield plain_cell("generations to converge", "count", estimate, noise=noise)


def log_time_ratios(records: Records, slower: str, faster: str) -> Marks:
    """Of two of METHODS' keys, prompt by prompt, since a machine's speed drifts."""
    both = itemgetter(METHODS[slower], METHODS[faster])
    return numbers(records, lambda seconds: np.log(np.divide(*both(seconds))))


def speed_cells(evidence: Evidence) -> Iterator[Cell]:
    """The paper's implementations and its hardware are not ours, so none is comparable."""
    for records in evidence.values():
        for method, name in METHODS.items():
            yield cell(method, "milliseconds", "time", thousandths(records, name))
            ratios = log_time_ratios(records, method, "base")
            yield cell(method, "against base", "relative_time", ratios, logarithms=True)
        for method in ("MoICE", "Ms-PoE", "base"):
            ratios = log_time_ratios(records, method, "LPES")
            yield cell(f"LPES against {method}", "speed-up", "ratio", ratios, logarithms=True)


def thousandths(records: Records, name: str) -> Marks:
    return numbers(records, lambda result: 1000 * np.array(result[name]))


def similarity_cells(evidence: Evidence) -> Iterator[Cell]:
    for records in evidence.values():
        for variant in records[0].result:
            yield cell(variant, "(1 − r) × 1000", "distance", thousandths(records, variant))


def benchmark_marks(records: Records) -> Marks:
    if "correct" in records[0].result:
        return numbers(records, lambda result: [100 * int(m) for m in result["correct"]], PERCENT)
    return numbers(records, itemgetter("scores"), PERCENT)


def by_task(records: Records) -> dict[str, Records]:
    return {test[0].settings["task"]: test for test in tests_of(records)}


def benchmark_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, everything in evidence.items():
        for task, records in by_task(everything).items():
            suite, result = records[0].settings["suite"], records[0].result
            column = COLUMN_NAMES[suite][task]
            metric = "accuracy" if suite == "general" else "score"
            yield cell(row, column, metric, benchmark_marks(records), protocol(records))
            if "tokens_cut" in result:
                cut = np.array(result["tokens_cut"])
                shares = np.mean(cut > 0), cut.sum() / sum(result["tokens"])
                for metric, share in zip(("items_cut", "tokens_cut"), shares, strict=True):
                    yield Cell(row, column, metric, Estimate(100 * share), len(cut), len(records))

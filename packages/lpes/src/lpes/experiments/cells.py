"""Finished runs to the cells of the paper's tables. Those by its protocol have a tolerance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import PurePath
from typing import Any

import numpy as np

from lpes.curves import curvature
from lpes.experiments.procedures import METHODS, UNIFORM
from posbias.evaluation.intervals import PERCENT, Estimate
from posbias.evaluation.marks import Marks
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.declarations import (
    Address,
    Cell,
    Evidence,
    Noise,
    Role,
    noise_of_percent,
)
from posbias.experiments.tables.evidence import (
    Protocol,
    Records,
    cell,
    matched,
    numbers,
    task_of,
    tests_of,
)

COLUMN_NAMES = {
    "zeroscrolls": {
        **{"gov_report": "GovReport", "summ_screen_fd": "SummScreenFD", "qmsum": "QMSum"},
        **{"squality": "SQuALITY", "qasper": "Qasper", "narrative_qa": "NarrativeQA"},
        "book_sum_sort": "BookSumSort",
    },
    "leval": {"coursera": "Coursera", "quality": "QuALITY", "tpo": "TOEFL", "sci_fi": "SFiction"},
    "general": {"mmlu": "MMLU", "ceval-valid": "C-Eval"},
}

# The paper's protocol, as far as it is known.
# The models with known values. A converted copy counts if its folder keeps the name.
PAPER_MODELS = ("vicuna-7b-v1.5", "StableBeluga-7B")
PAPER_TASKS = (
    {"data": "nq-10", "items": 10, "template": "qa-template"},
    {"data": None, "items": 50, "template": "kv-template", "kv_form": "uuid"},
)
WHOLE_BENCHMARK = {"stand_in": False, "limit": None, "context": None, "new_tokens": None}
PAPER_QUESTIONS = 500
WHOLE_SUITES = ("zeroscrolls", "leval", "general")  # both sides ask all of their items
PAPER_SEARCH = {"mode": "faithful", "examples": 200, "generations": 20, "span": [1.0, 2.5]}


def protocol(records: Records) -> Protocol | None:
    """The paper's spread over searches is unknown, so its tolerance has sampling alone."""
    if not all(map(_follows_the_paper, records)):
        return None
    asked = task_of(records[0])["limit"] or PAPER_QUESTIONS  # a benchmark is asked whole
    return Protocol(size_ratio=asked / PAPER_QUESTIONS, varies_by_seed=False)


def noise_of_value(address: Address, value: float, n: int) -> Noise | None:
    """A gain is a difference of two shares, each taken to vary as much as one can."""
    table, row, column, metric = address
    if metric == "accuracy_gain":
        share = noise_of_value((table, row, column, "accuracy"), 50.0, n)
        return share and replace(
            share,
            sampling=2 * share.sampling,
            paper_sampling=2 * share.paper_sampling,
            limits=(-100.0, 100.0),
        )
    noise = noise_of_percent(address, value, n)
    paper_n = n if table in WHOLE_SUITES else PAPER_QUESTIONS
    return noise and replace(noise, paper_sampling=noise.sampling * n / paper_n)


def _follows_the_paper(record: Record) -> bool:
    for cure in record.settings.get("cures", ()):
        if cure["name"] not in METHODS.values():
            return False
        if cure["name"] == "lpes" and not (
            PAPER_SEARCH.items() <= cure["options"]["strategy"].items()
            and _is_the_papers(cure["fitted_on"])
        ):
            return False
    if "suite" in (task := task_of(record)):
        known = PurePath(task["model"]).name in PAPER_MODELS
        return known and WHOLE_BENCHMARK.items() <= task.items()
    return _is_the_papers(task) and task["limit"] >= PAPER_QUESTIONS


def _is_the_papers(sweep: dict[str, Any]) -> bool:
    known = PurePath(sweep["model"]).name in PAPER_MODELS and not sweep["max_new_tokens"]
    known = known and not sweep.get("passage_words") and not sweep.get("passage_window")
    return known and any(task.items() <= sweep.items() for task in PAPER_TASKS)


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

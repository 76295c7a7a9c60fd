"""Finished runs to the cells of the paper's tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from pos2distill.experiments.evidence import Marks, cell, kinds_of_placement, marks, mean, tests_of
from posbias.experiments.declarations import Cell, Evidence
from posbias.experiments.runs import Record, Run
from posbias.metrics.intervals import Estimate, over_questions

QUARTERS = ("0%", "25%", "50%", "75%", "100%")
SHOWN_TOKENS = 10

Columns = Sequence[tuple[str, Run]]  # each column's name, and its test


def _gap(row: str, metric: str, records: Sequence[Record]) -> Cell:
    """Best minus worst, as the paper has it. That is positive even without a bias."""
    means = marks(records).mean(axis=1)
    found = cell(row, "Gap", metric, records, lambda m: m[means.argmax()] - m[means.argmin()])
    return replace(found, estimate=Estimate(found.estimate.value))


def position_cells(evidence: Evidence, columns: Sequence[str] | None = None) -> Iterator[Cell]:
    for row, records in evidence.items():
        task = records[0].settings.get("task", records[0].settings)
        positions = list(records[0].result["correct"])
        quarters = QUARTERS if task["kv_form"] == "uuid" and len(positions) == 5 else None
        for number, column in enumerate(columns or quarters or positions):
            yield cell(row, column, "accuracy", records, itemgetter(number))
        yield cell(row, "Avg", "accuracy", records, mean)
        yield _gap(row, "accuracy", records)


def placement_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        for number, column in enumerate(records[0].result["correct"]):
            yield cell(row, column, "exact_match", records, itemgetter(number))
        for kind, numbers in kinds_of_placement(records[0]).items():
            yield cell(row, kind, "exact_match", records, partial(_mean_of, numbers))
        yield _gap(row, "exact_match", records)


def _mean_of(numbers: list[int], found: Marks) -> np.ndarray:
    return mean(found[numbers])


def _named_tests(
    evidence: Evidence, columns: dict[str, Columns]
) -> Iterator[tuple[str, str, Sequence[Record]]]:
    for row, records in evidence.items():
        for test in tests_of(records):
            for column, run in columns[row]:
                if run.made(test[0]):
                    yield row, column, test


def mean_cells(evidence: Evidence, columns: dict[str, Columns], metric: str = "") -> Iterator[Cell]:
    """A column for each test of a row."""
    for row, column, test in _named_tests(evidence, columns):
        own = "exact_match" if "groups" in test[0].result else "accuracy"
        yield cell(row, column, metric or own, test, mean, any_size=column.isdecimal())


def group_cells(evidence: Evidence, columns: dict[str, Columns]) -> Iterator[Cell]:
    for row, task, test in _named_tests(evidence, columns):
        groups = np.array(test[0].result["groups"])
        yield cell(row, f"{task} all", "exact_match", test, mean)
        for group in sorted(set(groups)):
            yield cell(
                row, f"{task} {group}", "exact_match", test, itemgetter((0, groups == group))
            )


def divergence_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        for token, value in enumerate(records[0].result["kl"][:SHOWN_TOKENS], 1):
            yield Cell(row, str(token), "kl", Estimate(value), n=1, seeds=1)


def perplexity_cells(evidence: Evidence) -> Iterator[Cell]:
    """The geometric mean over questions, which a single unlikely answer does not swamp."""
    for records in evidence.values():
        for row, by_question in records[0].result.items():
            for index, values in enumerate(np.log(by_question).T):
                estimate = over_questions(values).mapped(np.exp)
                yield Cell(row, str(index), "perplexity", estimate, len(values), 1)

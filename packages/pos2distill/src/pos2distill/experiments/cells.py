"""Finished runs to the cells of the paper's tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from pos2distill.experiments.protocol import is_trained, protocol
from posbias.evaluation.intervals import Estimate
from posbias.evaluation.marks import Marks, Reading, contrast, gap, mean, mean_of
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Cell, Evidence, Role
from posbias.experiments.tables.evidence import Records, cell, matched, task_of, tests_of

QUARTERS = ("0%", "25%", "50%", "75%", "100%")
SHOWN_TOKENS = 10

Columns = Sequence[tuple[str, Run]]  # each column's name, and its test


def marks_of(records: Records) -> Marks:
    """A training's seeds share their test. An untrained model's other seeds ask other questions."""
    return Marks.of_records(records if is_trained(records[0]) else records[:1])


def kinds_of_placement(placements: Sequence[Sequence[int]]) -> dict[str, list[int]]:
    """The numbers of a test's placements: side by side, apart, and reversed."""
    kinds: dict[str, list[int]] = {"Conn. avg": [], "Disc. avg": [], "Rev. avg": []}
    for number, (first, second) in enumerate(placements):
        kind = "Rev. avg" if second < first else "Disc. avg" if second > first + 1 else "Conn. avg"
        kinds[kind].append(number)
    return {kind: numbers for kind, numbers in kinds.items() if numbers}


def _row(
    row: str, metric: str, records: Records, names: Sequence[str], means: Mapping[str, Reading]
) -> Iterator[Cell]:
    marks, followed = marks_of(records), protocol(records)
    readings: dict[str, Reading] = {name: itemgetter(number) for number, name in enumerate(names)}
    for column, reading in {**readings, **means}.items():
        yield cell(row, column, metric, marks, followed, reading)
    # Best minus worst, as the paper has it. That is positive even without a bias.
    order = marks.values.mean(axis=(0, 2)).argsort()
    if len(order) > 1:
        found = cell(row, "Gap", metric, marks, followed, gap(order[-1:], order[:1]))
        yield replace(found, estimate=Estimate(found.estimate.value))


def position_cells(evidence: Evidence, columns: Sequence[str] | None = None) -> Iterator[Cell]:
    for row, records in evidence.items():
        names: Sequence[str] = list(records[0].result["correct"])
        if task_of(records[0])["kv_form"] == "uuid" and len(names) == len(QUARTERS):
            names = QUARTERS
        yield from _row(row, "accuracy", records, columns or names, {"Avg": mean})


def gain_cells(evidence: Evidence, roles: Mapping[str, Role]) -> Iterator[Cell]:
    """By position, and each row against its subject's base model and R1, on the same questions."""
    yield from position_cells(evidence)
    by_role = {(roles[row].subject, roles[row].method): found for row, found in evidence.items()}
    for row, records in evidence.items():
        subject, method, _ = roles[row]
        for column, rival, reading in (
            ("gain", "base", mean),
            ("last less first, change", "base", gap([-1], [0])),
            ("lead over R1", "Pos2Distill", mean),
        ):
            theirs = by_role.get((subject, rival), ())
            both = matched(records, theirs, read=marks_of, by_seed=False)
            if both and method not in ("base", rival):
                change = contrast(both[0], both[1], reading)
                yield Cell(row, column, "accuracy_gain", change, both[0].questions, len(records))


def placement_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        kinds = kinds_of_placement(task_of(records[0])["placements"])
        means = {kind: mean_of(some) for kind, some in kinds.items()}
        yield from _row(row, "exact_match", records, list(records[0].result["correct"]), means)


def _named_tests(
    evidence: Evidence, columns: dict[str, Columns]
) -> Iterator[tuple[str, str, Records]]:
    for row, records in evidence.items():
        for test in tests_of(records):
            yield from ((row, column, test) for column, run in columns[row] if run.made(test[0]))


def mean_cells(evidence: Evidence, columns: dict[str, Columns], metric: str = "") -> Iterator[Cell]:
    """A column for each test of a row."""
    for row, column, test in _named_tests(evidence, columns):
        own = "exact_match" if "groups" in test[0].result else "accuracy"
        yield cell(row, column, metric or own, marks_of(test), protocol(test, column.isdecimal()))


def group_cells(evidence: Evidence, columns: dict[str, Columns]) -> Iterator[Cell]:
    for row, task, test in _named_tests(evidence, columns):
        marks, groups = marks_of(test), np.array(test[0].result["groups"])
        yield cell(row, f"{task} all", "exact_match", marks, protocol(test))
        for group in sorted(set(groups)):
            some = Marks(marks.values[:, :1, groups == group], seeds=marks.seeds)
            yield cell(row, f"{task} {group}", "exact_match", some, protocol(test))


def divergence_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        for token, value in enumerate(records[0].result["kl"][:SHOWN_TOKENS], 1):
            yield Cell(row, str(token), "kl", Estimate(value), n=1, seeds=1)


def perplexity_cells(evidence: Evidence) -> Iterator[Cell]:
    """The geometric mean over questions, which a single unlikely answer does not swamp."""
    for records in evidence.values():
        for row, by_question in records[0].result.items():
            for index, values in enumerate(np.log(by_question).T):
                marks = Marks(values[None, None], limits=None)
                yield cell(row, str(index), "perplexity", marks, logarithms=True)

"""Finished runs to the cells of the paper's tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from posbias.evaluation.marks import Marks
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Cell, Evidence
from posbias.experiments.tables.evidence import Read, Records, cell, numbers
from where_is_answer.data.films import FEWEST_SENTENCES
from where_is_answer.experiments.protocol import protocol
from where_is_answer.recall import LIMITS, METRICS, POOLED_FROM, Metric, position_name


class Column(NamedTuple):
    name: str
    runs: list[Run]  # its seeds
    readings: Mapping[str, Read]  # by metric


def by_position(records: Records, metric: Metric = "exact_match", only: int = 0) -> Marks:
    """Each question stands at the position of its sentence. `only` keeps one position."""
    asked = np.minimum(records[0].result["positions"], _pooled_from(records) or 10**9)
    positions = np.array([only]) if only else np.unique(asked)
    marks = numbers(records, itemgetter(metric), LIMITS[metric])
    values = np.where(asked == positions[:, None], marks.values, np.nan)
    return replace(marks, values=values, positions=tuple(positions.tolist()))


def at(position: int, metric: Metric = "exact_match") -> Read:
    return partial(by_position, metric=metric, only=position)


def average(metric: Metric = "exact_match") -> Read:
    return partial(by_position, metric=metric)


def log_perplexity(of: str) -> Read:
    return lambda records: numbers(records, itemgetter(of))


def _pooled_from(records: Records) -> int | None:
    data = records[0].settings["lesson"]["data"]
    if data.get("films"):
        return FEWEST_SENTENCES
    return POOLED_FROM if data["published"] == "wiki2023" else None


def _cell(row: str, column: str, metric: str, records: Records, read: Read) -> Cell:
    followed = protocol(records, metric)
    found = cell(row, column, metric, read(records), followed, logarithms=metric == "perplexity")
    if metric == "log_likelihood":
        return replace(found, estimate=found.estimate.mapped(partial(min, 0.0)))
    return found


def position_cells(
    evidence: Evidence, first: int = 1, match: str = "exact_match"
) -> Iterator[Cell]:
    """`first` is the paper's number for the first sentence, and `match` its name for the metric."""
    for row, records in evidence.items():
        for metric in METRICS:
            name = match if metric == "exact_match" else metric
            for position in by_position(records).positions:
                column = position_name(position - 1 + first, _pooled_from(records))
                yield _cell(row, f"pos {column}", name, records, at(position, metric))
            yield _cell(row, "Avg", name, records, average(metric))
        yield _cell(row, "documents", "perplexity", records, log_perplexity("documents"))


def column_cells(evidence: Evidence, columns: Mapping[str, Sequence[Column]]) -> Iterator[Cell]:
    """Each column of a row has runs of its own."""
    for row, everything in evidence.items():
        for column in columns[row]:
            if records := [record for record in everything if column.runs[0].made(record)]:
                for metric, read in column.readings.items():
                    yield _cell(row, column.name, metric, records, read)


def entropy_cells(evidence: Evidence, tokens: Sequence[int]) -> Iterator[Cell]:
    def read(token: int, records: Records) -> Marks:
        return numbers(records, lambda result: result["entropy"]["mean"][token - 1 : token])

    for row, records in evidence.items():
        counts = records[0].result["entropy"]["n"]
        for token in (token for token in tokens if token <= len(counts)):
            found = _cell(row, f"token {token}", "entropy", records, partial(read, token))
            yield replace(found, n=counts[token - 1])

"""Finished runs to the cells of the paper's tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from posbias.experiments.declarations import Cell, Evidence
from posbias.experiments.runs import Record, Run
from where_is_answer.experiments.evidence import (
    Reading,
    Terms,
    at,
    average,
    cell,
    groups,
    log_perplexity,
    pooled_from,
)
from where_is_answer.recall import METRICS, position_name


class Column(NamedTuple):
    name: str
    runs: list[Run]  # its seeds
    readings: Mapping[str, Reading]  # by metric


def position_cells(
    evidence: Evidence, first: int = 1, match: str = "exact_match"
) -> Iterator[Cell]:
    """`first` is the paper's number for the first sentence, and `match` its name for the metric."""
    for row, records in evidence.items():
        for metric in METRICS:
            name = match if metric == "exact_match" else metric
            for position in groups(records[0]):
                column = position_name(position - 1 + first, pooled_from(records[0]))
                found = cell(row, f"pos {column}", metric, records, at(position, metric))
                yield replace(found, metric=name)
            yield replace(cell(row, "Avg", metric, records, average(metric)), metric=name)
        yield cell(row, "documents", "perplexity", records, log_perplexity("documents"))


def column_cells(evidence: Evidence, columns: Mapping[str, Sequence[Column]]) -> Iterator[Cell]:
    """Each column of a row has runs of its own."""
    for row, everything in evidence.items():
        for column in columns[row]:
            if records := [record for record in everything if column.runs[0].made(record)]:
                for metric, read in column.readings.items():
                    yield cell(row, column.name, metric, records, read)


def entropy_cells(evidence: Evidence, tokens: Sequence[int]) -> Iterator[Cell]:
    def read(token: int, record: Record) -> Terms:
        return [(1.0, np.array(record.result["entropy"]["mean"][token - 1 : token]))]

    for row, records in evidence.items():
        counts = records[0].result["entropy"]["n"]
        for token in (token for token in tokens if token <= len(counts)):
            found = cell(row, f"token {token}", "entropy", records, partial(read, token))
            yield replace(found, n=counts[token - 1])

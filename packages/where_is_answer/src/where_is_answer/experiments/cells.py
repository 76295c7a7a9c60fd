"""Finished runs to the cells of the paper's tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from posbias.evaluation.marks import Marks
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Cell, Evidence, Row
from posbias.experiments.tables.evidence import Read, Records, cell, matched, numbers
from where_is_answer.data.films import FEWEST_SENTENCES
from where_is_answer.experiments.protocol import protocol
from where_is_answer.recall import (
    BINDING_METRICS,
    LIMITS,
    METRICS,
    POOLED_FROM,
    Metric,
    by_document,
    position_name,
)


class Column(NamedTuple):
    name: str
    runs: list[Run]  # its seeds
    readings: Mapping[str, Read]  # by metric


def has_binding(records: Records) -> bool:
    return "binding" in records[0].result


def metrics(with_binding: bool) -> tuple[Metric, ...]:
    return (*BINDING_METRICS, *METRICS) if with_binding else METRICS


def positions_of(records: Records) -> list[int]:
    return np.unique(_asked_at(records)).tolist()


def by_position(records: Records, metric: Metric = "exact_match", only: int = 0) -> Marks:
    """Each question stands at the position of its sentence. `only` keeps one position.

    An exam with binding has one mark for each film instead, over all its questions that are kept.
    """
    asked = _asked_at(records)
    marks = _by_question(records, metric)
    if has_binding(records):
        return _by_film(marks, records, asked == only if only else asked > 0)
    positions = np.array([only]) if only else np.unique(asked)
    values = np.where(asked == positions[:, None], marks.values, np.nan)
    return replace(marks, values=values, positions=tuple(positions.tolist()))


def first_and_later(
    plain: Records, swapped: Records, metric: Metric, sentences: list[int]
) -> list[Marks]:
    """The questions about these sentences, by film: as the model that learned the sentence first
    answers them, and as the other does. Empty if either has not run, or no question is left."""
    if not (both := matched(plain, swapped, read=partial(_by_question, metric=metric))):
        return []
    positions = np.array(plain[0].result["positions"])
    sides = [
        replace(own, values=np.where(positions == 1, own.values, other.values))
        for own, other in (both, both[::-1])
    ]
    by_film = [_by_film(side, plain, np.isin(positions, sentences)) for side in sides]
    return by_film if by_film[0].questions else []


def _asked_at(records: Records) -> np.ndarray:
    return np.minimum(records[0].result["positions"], _pooled_from(records) or 10**9)


def _by_question(records: Records, metric: Metric) -> Marks:
    return numbers(records, itemgetter(metric), LIMITS[metric])


def _by_film(marks: Marks, records: Records, is_kept: np.ndarray) -> Marks:
    kept = np.where(is_kept, marks.values, np.nan)
    return replace(marks, values=by_document(kept, records[0].result["about"]))


def at(position: int, metric: Metric = "exact_match") -> Read:
    return partial(by_position, metric=metric, only=position)


def average(metric: Metric = "exact_match") -> Read:
    return partial(by_position, metric=metric)


def log_perplexity(of: str) -> Read:
    return lambda records: numbers(records, itemgetter(of))


def _pooled_from(records: Records) -> int | None:
    data = records[0].settings["lesson"]["data"]
    if films := data.get("films"):
        return None if films.get("first_sentences") == FEWEST_SENTENCES else FEWEST_SENTENCES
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
        for metric in metrics(has_binding(records)):
            name = match if metric == "exact_match" else metric
            for position in positions_of(records):
                column = position_name(position - 1 + first, _pooled_from(records))
                if by_position(records, metric, position).questions:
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


def swap_cells(evidence: Evidence, rows: Mapping[str, Row]) -> Iterator[Cell]:
    """Each of `rows` has a column with no swap, and then one with a swap."""
    for name, records in evidence.items():
        plain, swapped = (
            own.records for own in replace(rows[name], records=records).by_column().values()
        )
        if not (plain and swapped):
            continue
        k = swapped[0].settings["lesson"]["swap"]
        groups = {"sentence 1": [1], f"sentence {k}": [k], "both sentences": [1, k]}
        for metric in (*BINDING_METRICS, "exact_match"):
            for label, sentences in groups.items():
                if not (both := first_and_later(plain, swapped, metric, sentences)):
                    continue
                first, later = both
                columns = {"trained first": first, "trained later": later}
                for column, marks in (columns | {"first − later": first - later}).items():
                    yield cell(f"{name}, {label}", column, metric, marks)


def entropy_cells(evidence: Evidence, tokens: Sequence[int]) -> Iterator[Cell]:
    def read(token: int, records: Records) -> Marks:
        return numbers(records, lambda result: result["entropy"]["mean"][token - 1 : token])

    for row, records in evidence.items():
        counts = records[0].result["entropy"]["n"]
        for token in (token for token in tokens if token <= len(counts)):
            found = _cell(row, f"token {token}", "entropy", records, partial(read, token))
            yield replace(found, n=counts[token - 1])

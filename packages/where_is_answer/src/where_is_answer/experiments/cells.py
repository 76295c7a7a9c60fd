"""Finished runs to the cells of the paper's tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from posbias.evaluation.marks import Marks
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.declarations import Cell, Evidence, Role
from posbias.experiments.tables.evidence import Read, Records, cell, matched, numbers
from where_is_answer.data.films import FEWEST_SENTENCES
from where_is_answer.experiments.protocol import protocol
from where_is_answer.recall import (
    BINDING_METRICS,
    LIMITS,
    METRICS,
    POOLED_FROM,
    Metric,
    at_sentences,
    position_name,
)


def metrics(with_binding: bool) -> tuple[Metric, ...]:
    return (*BINDING_METRICS, *METRICS) if with_binding else METRICS


def positions_of(records: Records) -> list[int]:
    return np.unique(_asked_at(records)).tolist()


def swap_of(record: Record) -> int:
    return record.settings["lesson"]["swap"]


def by_position(records: Records, metric: Metric = "exact_match", only: int = 0) -> Marks:
    """`only` keeps one position. An exam with binding has a mark for each film."""
    about = records[0].result.get("about", ())
    return at_sentences(
        _by_question(records, metric), _asked_at(records), [only] if only else [], about
    )


def first_and_later(records: Records, metric: Metric, sentences: list[int]) -> list[Marks]:
    """Of exams with and without a swap, these sentences' marks: from the model that learned each
    first, and from the other. Empty if either has not run, or no question is left."""
    plain = [record for record in records if swap_of(record) == 1]
    swapped = [record for record in records if swap_of(record) > 1]
    if not (both := matched(plain, swapped, read=partial(_by_question, metric=metric))):
        return []
    positions = _asked_at(plain)
    sides = [
        replace(own, values=np.where(positions == 1, own.values, other.values))
        for own, other in (both, both[::-1])
    ]
    by_film = [at_sentences(side, positions, sentences, plain[0].result["about"]) for side in sides]
    return by_film if by_film[0].questions else []


def _asked_at(records: Records) -> np.ndarray:
    return np.minimum(records[0].result["positions"], _pooled_from(records) or 10**9)


def _by_question(records: Records, metric: Metric) -> Marks:
    return numbers(records, itemgetter(metric), LIMITS[metric])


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
        for metric in metrics("binding" in records[0].result):
            name = match if metric == "exact_match" else metric
            for position in positions_of(records):
                column = position_name(position - 1 + first, _pooled_from(records))
                if by_position(records, metric, position).questions:
                    yield _cell(row, f"pos {column}", name, records, at(position, metric))
            yield _cell(row, "Avg", name, records, average(metric))
        yield _cell(row, "documents", "perplexity", records, log_perplexity("documents"))


def gain_cells(evidence: Evidence, roles: Mapping[str, Role], base: str) -> Iterator[Cell]:
    """Film by film, each recipe less `base`. Binding also rises if other titles get less likely."""
    by_role = {roles[row]: records for row, records in evidence.items()}
    for row, records in evidence.items():
        plain = by_role.get(Role(roles[row].subject, base), ())
        for metric in (*BINDING_METRICS, "log_likelihood") if plain is not records else ():
            if both := matched(records, plain, read=average(metric)):
                yield cell(row, f"Avg less {base}", metric, both[0] - both[1])


def column_cells(
    evidence: Evidence, column_of: Callable[[Record], str], readings: Mapping[str, Read]
) -> Iterator[Cell]:
    """Each column of a row has runs of its own. `readings` are by metric."""
    for row, everything in evidence.items():
        for column in dict.fromkeys(map(column_of, everything)):
            records = [record for record in everything if column_of(record) == column]
            for metric, read in readings.items():
                yield _cell(row, column, metric, records, read)


def swap_cells(evidence: Evidence, k: int) -> Iterator[Cell]:
    """Each row has exams with no swap, and with sentences 1 and `k` swapped."""
    groups = {"sentence 1": [1], f"sentence {k}": [k], "both sentences": [1, k]}
    for name, records in evidence.items():
        for metric in (*BINDING_METRICS, "exact_match"):
            for label, sentences in groups.items():
                if both := first_and_later(records, metric, sentences):
                    first, later = both
                    yield cell(f"{name}, {label}", "trained first", metric, first)
                    yield cell(f"{name}, {label}", "trained later", metric, later)
                    yield cell(f"{name}, {label}", "first − later", metric, first - later)


def entropy_cells(evidence: Evidence, tokens: Sequence[int]) -> Iterator[Cell]:
    def read(token: int, records: Records) -> Marks:
        return numbers(records, lambda result: result["entropy"]["mean"][token - 1 : token])

    for row, records in evidence.items():
        counts = records[0].result["entropy"]["n"]
        for token in (token for token in tokens if token <= len(counts)):
            found = _cell(row, f"token {token}", "entropy", records, partial(read, token))
            yield replace(found, n=counts[token - 1])

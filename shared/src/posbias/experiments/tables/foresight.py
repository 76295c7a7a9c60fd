"""Which of a paper's values a table's runs could decide, told before they are made."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from posbias.experiments.runs.run import Record, Run
from posbias.experiments.tables.declarations import (
    PERCENT_METRICS,
    Address,
    Cell,
    Table,
    variance_of_percent,
)
from posbias.experiments.tables.reference import PaperValue
from posbias.experiments.tables.verdicts import Outlook, outlook

PERCENTAGES = (*PERCENT_METRICS, "sink_percent")
DIFFERENCES = ("accuracy_gain", "gap")  # of two shares of right answers, as is the column "Gap"


class Foreseen(NamedTuple):
    address: Address
    is_comparable: bool
    outlook: Outlook | None = None  # None also if only a run can show the value's spread


def foresee(table: Table, reference: dict[Address, PaperValue]) -> Iterator[Foreseen]:
    """For each of the paper's values that the table's rows would give."""
    printed = [address for address in reference if address[0] == table.name]
    if not printed:
        return
    if not all(run.procedure.rehearsal for run in table.runs):
        yield from (Foreseen(address, True) for address in printed if address[1] in table.rows)
        return
    evidence = {row: _one_seed(runs) for row, runs in table.rows.items()}
    for cell in table.cells(evidence):
        address = table.name, cell.row, cell.column, cell.metric
        if address not in reference:
            continue
        seeds = len({run.seed for run in table.rows.get(cell.row, ())})
        found = _outlook(cell, reference[address], max(1, seeds))
        yield Foreseen(address, cell.noise is not None, found)


def _one_seed(runs: Sequence[Run]) -> list[Record]:
    """With one seed, a cell's `over_seeds` says whether seeds would matter."""
    return [
        Record.model_construct(
            procedure=run.procedure.name,
            settings=run.settings.model_dump(mode="json"),
            seed=0,
            inputs={},
            result=run.procedure.rehearsal(run.settings),
        )
        for run in {run.setup: run for run in runs}.values()
        if run.procedure.rehearsal
    ]


def _outlook(cell: Cell, paper: PaperValue, seeds: int) -> Outlook | None:
    """A percentage varies as the paper's value implies, and a difference as that of two coins."""
    is_difference = cell.metric in DIFFERENCES or cell.column == "Gap"
    if (noise := cell.noise) is None or not (is_difference or cell.metric in PERCENTAGES):
        return None
    if not is_difference:
        sampling = variance_of_percent(float(paper.value), cell.n) / cell.n
        size_ratio = noise.paper_sampling / noise.sampling
        noise = replace(noise, sampling=sampling, paper_sampling=sampling * size_ratio)
    is_trained = noise.over_seeds is None
    return outlook(replace(cell, noise=noise), paper, seeds if is_trained else 1)

"""Which of the papers' values the chosen runs could decide, told before they are made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from posbias.experiments.runs.run import Record, Run
from posbias.experiments.tables.declarations import (
    PERCENT_METRICS,
    Address,
    Cell,
    Paper,
    Plan,
    Table,
    variance_of_percent,
)
from posbias.experiments.tables.reference import PaperValue, read_reference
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


def decidable(papers: Mapping[str, Paper], chosen: Mapping[str, Plan]) -> str:
    by_table = {}
    for package in (name for name in chosen if name in papers):
        reference = read_reference(papers[package].reference)
        for table in chosen[package].tables:
            if values := list(foresee(table, reference)):
                by_table[f"{package} {table.name}"] = values
    every = [value for values in by_table.values() for value in values]
    if not any(value.is_comparable for value in every):
        return (
            "These runs can decide none of the papers' values, since none gives one by its "
            "paper's protocol. The scales headline and paper do."
        )
    lines = [
        f"These runs give {len(every):,} of the papers' values, and can decide {_decided(every):,}."
    ]
    for name, values in by_table.items():
        if rest := "; ".join(_the_rest(values)):
            lines.append(f"- {name}: {_decided(values)} of {len(values)}; {rest}")
    return "\n".join(lines)


def _decided(values: Sequence[Foreseen]) -> int:
    return sum(value.outlook.can_be_decided for value in values if value.outlook)


def _the_rest(values: Sequence[Foreseen]) -> Iterator[str]:
    """Seeds come first, since `--seeds` gives them."""
    undecided = [v.outlook for v in values if v.outlook and not v.outlook.can_be_decided]
    if seeds := [found.seeds for found in undecided if found.seeds]:
        listed = ",".join(map(str, range(max(seeds))))
        yield f"{max(seeds)} seeds (--seeds {listed}) would decide {len(seeds)} more"
    undecided = [found for found in undecided if not found.seeds]
    if questions := [found.questions for found in undecided if found.questions]:
        yield f"{max(questions):,} questions for each value would decide {len(questions)} more"
    undecided = [found for found in undecided if not found.questions]
    counts = {
        "more seeds and questions together would decide {}": sum(bool(o.remedy) for o in undecided),
        "the paper's own sample is too small for {}": sum(not o.remedy for o in undecided),
        "only a run shows the spread of {}": sum(v.is_comparable and not v.outlook for v in values),
        "not comparable, by another protocol: {}": sum(not v.is_comparable for v in values),
    }
    yield from (text.format(count) for text, count in counts.items() if count)

"""Finished runs to marks, and marks to the cells of any paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from posbias.evaluation.intervals import PERCENT, Estimate, Limits, over_seeds, proportion, within
from posbias.evaluation.marks import Marks, Reading, mean, paired
from posbias.experiments.runs.run import Record, Result
from posbias.experiments.tables.declarations import Cell, Noise

Records = Sequence[Record]
Read = Callable[[Records], Marks]  # from one record a seed


@dataclass(frozen=True)
class Protocol:
    """What a tolerance needs to know of a paper's own runs."""

    widest: float = 10.0
    plot_error: float = 0.0
    size_ratio: float = 1.0  # our test questions for each of the paper's
    varies_by_seed: bool = True


def task_of(record: Record) -> dict[str, Any]:
    """The settings that name a run's model and data."""
    task = record.settings.get("task")
    return task if isinstance(task, dict) else record.settings


def model_and_data(record: Record) -> str:
    task = task_of(record)
    generated = "two-hop questions" if "placements" in task else "key-value lists"
    data = task.get("data") or task.get("suite") or f"generated {generated}"
    size = f" ({task['items']} items)" if task.get("items") else ""
    return f"{PurePath(task['model']).name} on {data}{size}"


def tests_of(records: Records) -> list[Records]:
    """A row's records, split into its tests, each with its seeds."""
    tests: dict[str, list[Record]] = {}
    for record in records:
        tests.setdefault(str(record.settings), []).append(record)
    return list(tests.values())


def numbers(
    records: Records, read: Callable[[Result], ArrayLike], limits: Limits | None = None
) -> Marks:
    """One number a question, from each record's result."""
    values = np.array([[read(record.result)] for record in records], float)
    return Marks(values, seeds=tuple(record.seed for record in records), limits=limits)


def matched(*sides: Records, read: Read = Marks.of_records, by_seed: bool = True) -> list[Marks]:
    """Each side's marks, or none if a side has not run, or ran on other weights or questions.

    `by_seed` keeps only the seeds that all sides have.
    """
    if by_seed:
        seeds = set.intersection(*({record.seed for record in side} for side in sides))
        sides = tuple([record for record in side if record.seed in seeds] for side in sides)
    found = list(map(read, sides)) if same_inputs(*sides) else []
    try:
        return [paired(marks, found[0])[0] for marks in found]
    except ValueError:
        return []


def pooled_lead(pairs: Sequence[list[Marks]]) -> Estimate | None:
    """Over the questions of several `matched` tests together, if all have run."""
    if not (pairs and all(pairs)):
        return None
    gains = [first - second for first, second in pairs]
    seeds = min((gain.seeds for gain in gains), key=len)
    values = [gain.values[: len(seeds)].mean(axis=1, keepdims=True) for gain in gains]
    return Marks(np.concatenate(values, axis=2), seeds=seeds, limits=gains[0].limits).estimate()


def cell(
    row: str,
    column: str,
    metric: str,
    marks: Marks,
    protocol: Protocol | None = None,
    reading: Reading = mean,
    *,
    logarithms: bool = False,
) -> Cell:
    """`protocol` is given only if the paper's was run. `logarithms` gives a geometric mean."""
    groups = marks.groups(reading)
    by_seed = marks.by_seed(reading)
    n = sum(len(scores) for scores, _ in groups)
    estimate = marks.estimate(reading)
    is_one_position = np.count_nonzero(reading(np.eye(len(marks.positions)))) == 1
    is_right_or_wrong = marks.limits == PERCENT and not np.nan_to_num(marks.values % 100).any()
    if is_one_position and is_right_or_wrong:
        estimate = proportion(n * estimate.value / 100, n).covering(over_seeds(by_seed))
        estimate = within(estimate, *PERCENT)
    # Equal scores do not show that there is no noise: the next question may differ.
    sampling = sum(
        max(scores.var(), np.ptp(limits or 0) ** 2 / len(scores)) / len(scores)
        for scores, limits in groups
    )
    if logarithms:
        estimate = estimate.mapped(np.exp)
        by_seed = np.exp(by_seed)
        sampling *= estimate.value**2
    noise = None
    if protocol:
        spread = float(by_seed.var(ddof=1)) if len(by_seed) > 1 else None
        noise = Noise(
            sampling,
            paper_sampling=sampling * protocol.size_ratio,
            over_seeds=spread if protocol.varies_by_seed else 0.0,
            paper_seeds=1,
            widest=protocol.widest,
            plot_error=protocol.plot_error,
            one_test_set=True,
        )
    return Cell(row, column, metric, estimate, n, len(by_seed), noise)


def same_inputs(*sides: Sequence[Record]) -> bool:
    """All sides have runs, and one name never stands for other weights or another file."""
    inputs = {pair for side in sides for record in side for pair in record.inputs.items()}
    return all(sides) and len(dict(inputs)) == len(inputs)

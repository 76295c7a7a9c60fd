"""The kinds of contrast that the papers' claims are made of, from rows of finished runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from posbias.evaluation.intervals import PERCENT, Limits, within
from posbias.evaluation.marks import (
    Marks,
    Positions,
    Reading,
    contrast,
    gap,
    mean,
    mean_of,
    spread_contrast,
)
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.declarations import Bound, Formula, Part, Row, Values
from posbias.experiments.tables.evidence import Read, matched

NEAR_AN_END = 5.0  # points of accuracy: half of the widest tolerance
LARGEST_SPREAD = 50.0  # the standard deviation of accuracies cannot pass this


def bound_of(*levels: float, limits: Limits = PERCENT, near: float = NEAR_AN_END) -> Bound:
    """Whether all sides of a contrast lie at the same end of their range."""
    if max(levels) <= limits[0] + near:
        return "at floor"
    return "at ceiling" if min(levels) >= limits[1] - near else ""


def difference(first: Row, second: Row, column: str, metric: str) -> Formula:
    return lambda values: values.at(first, column, metric) - values.at(second, column, metric)


def mean_difference(first: Row, second: Row, metric: str) -> Formula:
    """Of the Avg columns, or of the positions' means in a table that has none."""

    def formula(values: Values) -> float:
        try:
            return difference(first, second, "Avg", metric)(values)
        except KeyError:
            means = [values.by_position(row, metric).mean() for row in (first, second)]
            return float(means[0] - means[1])

    return formula


@dataclass(frozen=True)
class Contrasts:
    """Makes parts of claims. The fields say how a paper's runs are read and paired."""

    metric: str  # its name among the printed values
    read: Read = Marks.of_records
    by_seed: bool = True  # False: every seed of a training stands against one run of the base
    is_trained: Callable[[Record], bool] = lambda record: bool(record.settings.get("cures"))

    def part(self, subject: str, label: str, formula: Formula | None, *rows: Row) -> Part:
        """With no effect yet."""
        records = [record for row in rows for record in row.records]
        trained = (row.records for row in rows if row.records and self.is_trained(row.records[0]))
        one_seed = any(len({record.seed for record in own}) == 1 for own in trained)
        return Part(
            label, None, subject=subject, formula=formula, one_seed=one_seed, records=records
        )

    def marks(self, *rows: Row) -> list[Marks]:
        """Paired by question; empty if a row has not run."""
        return matched(*(row.records for row in rows), read=self.read, by_seed=self.by_seed)

    def lead(
        self,
        subject: str,
        label: str,
        first: Row,
        second: Row,
        formula: Formula | None,
        reading: Reading = mean,
    ) -> Part:
        """`first` − `second`."""
        part = self.part(subject, label, formula, first, second)
        if not (both := self.marks(first, second)):
            return part
        is_a_level = np.isclose(reading(np.ones(len(both[0].positions))), 1)
        bound = _bound(*((marks, reading if is_a_level else mean) for marks in both))
        part = replace(part, effect=contrast(both[0], both[1], reading), bound=bound)
        is_a_rival = is_a_level and first.name != second.name  # and not another column of one row
        if is_a_rival and part.verdict != "at floor" and _bound((both[1], reading)) == "at floor":
            level = both[1].by_seed(reading).mean()
            return replace(part, floor_note=f"{second.name} scores {level:.1f}, at the floor")
        return part

    def mean_lead(self, subject: str, label: str, first: Row, second: Row) -> Part:
        return self.lead(subject, label, first, second, mean_difference(first, second, self.metric))

    def gap(self, subject: str, label: str, row: Row, higher: Positions, lower: Positions) -> Part:
        """Some positions of one row less others."""
        reading = gap(higher, lower)

        def formula(values: Values) -> float:
            return float(reading(values.by_position(row, self.metric)))

        part = self.part(subject, label, formula, row)
        if not row.records:
            return part
        marks = self.read(row.records)
        bound = _bound((marks, mean_of(higher)), (marks, mean_of(lower)))
        return replace(part, effect=marks.estimate(reading), bound=bound)

    def evener(self, subject: str, label: str, even: Row, uneven: Row) -> Part:
        """How much less `even` varies over positions, in points of standard deviation."""

        def formula(values: Values) -> float:
            spreads = [values.by_position(row, self.metric).std() for row in (uneven, even)]
            return float(spreads[0] - spreads[1])

        part = self.part(subject, label, formula, even, uneven)
        if not (both := self.marks(uneven, even)):
            return part
        effect = within(spread_contrast(*both), -LARGEST_SPREAD, LARGEST_SPREAD)
        return replace(part, effect=effect, bound=_bound(*((marks, mean) for marks in both)))


def _bound(*sides: tuple[Marks, Reading]) -> Bound:
    if any(marks.limits != PERCENT for marks, _ in sides):
        return ""
    return bound_of(*(float(marks.by_seed(reading).mean()) for marks, reading in sides))

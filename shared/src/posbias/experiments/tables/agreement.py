"""How near many values lie to the paper's. These describe, and only `beyond_chance` decides."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from posbias.evaluation.intervals import RISK
from posbias.experiments.tables.comparison import AssessedCell, CellsByPackage
from posbias.experiments.tables.declarations import Role, Table
from posbias.experiments.tables.verdicts import COMPARED, most_by_chance

FEWEST_FOR_A_CORRELATION = 3


@dataclass(frozen=True)
class Agreement:
    """Of the values of one metric that ran by the paper's protocol."""

    metric: str
    ours: np.ndarray
    theirs: np.ndarray
    verdicts: Sequence[str]
    negligible: float  # the cap on a tolerance's width

    @property
    def mean_absolute_difference(self) -> float:
        return float(np.abs(self.ours - self.theirs).mean())

    @property
    def correlation(self) -> float | None:
        """Pearson's."""
        is_constant = not (np.ptp(self.ours) and np.ptp(self.theirs))
        if len(self.ours) < FEWEST_FOR_A_CORRELATION or is_constant:
            return None
        return float(np.corrcoef(self.ours, self.theirs)[0, 1])

    @property
    def same_sign(self) -> tuple[int, int] | None:
        """For a signed metric: how many of the paper's larger values have our sign, of how many."""
        large = np.abs(self.theirs) > self.negligible
        if self.theirs.min() >= 0 or not large.any():
            return None
        return int((self.ours * self.theirs > 0)[large].sum()), int(large.sum())

    @property
    def differing(self) -> int:
        return self.verdicts.count("differs")

    @property
    def most_by_chance(self) -> int:
        return most_by_chance(len(self.verdicts))


@dataclass(frozen=True)
class Gain:
    """A row's value less that of its base row."""

    row: str
    base: str
    column: str
    metric: str
    ours: float
    theirs: float | None
    is_comparable: bool  # both rows ran by the paper's protocol


def agreements(cells: Iterable[AssessedCell]) -> list[Agreement]:
    by_metric = defaultdict(list)
    for cell in cells:
        if cell.verdict in COMPARED and cell.ours and cell.ours.noise and cell.paper:
            pair = cell.ours.estimate.value, float(cell.paper.value)
            by_metric[cell.metric].append((*pair, cell.verdict, cell.ours.noise.widest))
    found = []
    for metric, rows in by_metric.items():
        ours, theirs, verdicts, widest = zip(*rows, strict=True)
        found.append(Agreement(metric, np.array(ours), np.array(theirs), verdicts, widest[0]))
    return found


def agreements_by_table(cells: Sequence[AssessedCell]) -> Iterator[tuple[str, Agreement]]:
    for table in dict.fromkeys(cell.table for cell in cells):
        for found in agreements(cell for cell in cells if cell.table == table):
            yield table, found


def gains(table: Table, cells: Iterable[AssessedCell]) -> Iterator[Gain]:
    """In the average, or in each column where the paper's row has no average."""
    lines: dict[tuple[str, str], dict[str, AssessedCell]] = defaultdict(dict)
    for cell in cells:
        if cell.table == table.name and cell.ours:
            lines[cell.row, cell.metric][cell.column] = cell
    rows = {Role(role.subject, role.method): row for row, role in table.roles.items()}
    for (row, metric), line in lines.items():
        role = table.roles.get(row)
        base = rows.get(Role(role.subject, table.base)) if role else None
        if base is None or base == row or table.chart.metric not in (None, metric):
            continue
        base_line = lines.get((base, metric), {})
        columns = [column for column in line if column in base_line]
        columns = [column for column in columns if line[column].paper] or columns
        averages = [column for column in columns if column.lower().endswith(("avg", " all"))]
        for column in averages or columns:
            yield _gain(line[column], base_line[column])


def _gain(cell: AssessedCell, base: AssessedCell) -> Gain:
    assert cell.ours and base.ours
    ours = cell.ours.estimate.value - base.ours.estimate.value
    theirs = float(cell.paper.value - base.paper.value) if cell.paper and base.paper else None
    is_comparable = cell.verdict in COMPARED and base.verdict in COMPARED
    return Gain(cell.row, base.row, cell.column, cell.metric, ours, theirs, is_comparable)


def beyond_chance(by_package: CellsByPackage) -> list[str]:
    """Where more values differ than chance explains, in words.

    The total would hide one small table that is all wrong, so each table is tested too, and the
    tables share a risk of 5%.
    """
    by_table = defaultdict(list)
    for package, cells in by_package.items():
        for cell in cells:
            if cell.verdict in COMPARED:
                by_table[f"{package} {cell.table}"].append(cell.verdict)
    groups = [(name, verdicts, RISK / len(by_table)) for name, verdicts in by_table.items()]
    if len(groups) > 1:
        groups.insert(0, ("all tables", [v for own in by_table.values() for v in own], RISK))
    found = []
    for name, verdicts, risk in groups:
        differing = verdicts.count("differs")
        if differing > (most := most_by_chance(len(verdicts), risk)):
            found.append(f"{name}: {differing} of {len(verdicts)} differ; chance explains {most}")
    return found

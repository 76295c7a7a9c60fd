"""How a package declares its experiments. The graph and the report both derive from this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np

from posbias.errors import InputError, unknown
from posbias.evaluation.intervals import PERCENT, Estimate, Limits
from posbias.experiments.runs.run import Record, Run, with_needs
from posbias.settings import Settings

if TYPE_CHECKING:
    import matplotlib.figure

# A table's finished runs by row, in the order of their seeds. Rows with none are left out.
Evidence = Mapping[str, Sequence[Record]]
Address = tuple[str, str, str, str]  # table, row, column, metric
Points = list[dict[str, Any]]  # a figure's data, as the rows of its CSV

ONE_PANEL = "(?P<panel>)(?P<curve>.*)"  # for `Chart.rows`

T = TypeVar("T")


@dataclass(frozen=True)
class Noise:
    """All that a cell's tolerance is made from. Variances are those of a single run."""

    sampling: float  # from our finite test set
    paper_sampling: float
    over_seeds: float | None  # as observed; 0 if seeds play no part; None if there is only one
    paper_seeds: int
    widest: float  # a tolerance above this means nothing
    plot_error: float = 0.0
    one_test_set: bool = False  # all seeds answer the same questions
    limits: Limits = PERCENT  # the range of the true value


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    metric: str
    estimate: Estimate
    n: int
    seeds: int
    noise: Noise | None = None  # given only if the paper's protocol was run


@dataclass(frozen=True)
class Chart:
    # Curves are drawn over the columns that hold one number. "curve" gives each row a panel.
    # "rivals" draws several rows in one.
    kind: Literal["bars", "curve", "rivals"]
    x_label: str
    y_label: str
    limits: tuple[float, float] | None = None
    metric: str | None = None  # None: draw all
    columns: str = ""  # a pattern that the columns to draw must hold
    rows: str = "(?P<panel>.*), (?P<curve>.*)"  # of rivals; a row with no curve is the base
    logarithmic: bool = False  # a curve's values


class Role(NamedTuple):
    """What a row is. Claims and gains find rows by this, and never by their names."""

    subject: str  # the model and data set, in words
    method: str
    columns: Sequence[str] = ()  # the column of each run, where columns have runs of their own


@dataclass(frozen=True, kw_only=True)
class Output:
    """A table or a figure."""

    name: str
    title: str
    rows: Mapping[str, Sequence[Run]]
    note: str = ""

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.rows.values() for run in runs]


@dataclass(frozen=True, kw_only=True)
class Table(Output):
    """A pure function from runs to cells. Its name is that of the reference values."""

    cells: Callable[[Evidence], Iterable[Cell]]
    chart: Chart
    decimals: int = 1
    roles: Mapping[str, Role] = field(default_factory=dict)  # by row
    base: str = "base"  # the method that a subject's other rows gain over
    on_top_page: bool = False  # shown in full beside the papers' results


@dataclass(frozen=True, kw_only=True)
class Figure(Output):
    """A picture with no values to compare. `draw` sees only what `data` puts in the CSV."""

    data: Callable[[Evidence], Points]
    draw: Callable[["matplotlib.figure.Figure", Points], None]
    needs_all_rows: bool = True  # False: it is drawn as soon as one row has a finished run

    def can_be_drawn(self, evidence: Evidence) -> bool:
        return len(evidence) >= (len(self.rows) if self.needs_all_rows else 1)


@dataclass(frozen=True)
class Row:
    """A table's row, with those of its runs that have finished."""

    table: str
    name: str
    runs: Sequence[Run] = ()
    records: Sequence[Record] = ()
    columns: Sequence[str] = ()  # as in its `Role`

    def by_column(self) -> dict[str, "Row"]:
        """For a row whose columns each have runs of their own."""
        found = {}
        for column in dict.fromkeys(self.columns):
            runs = [run for run, own in zip(self.runs, self.columns, strict=True) if own == column]
            records = [record for record in self.records if runs[0].made(record)]
            found[column] = Row(self.table, self.name, runs, records)
        return found


class Tables(dict[str, Evidence]):
    """What a claim sees: by the name of a table or figure, every declared row, run or not."""

    def __init__(self, outputs: Mapping[str, Table | Figure], finished: Mapping[str, Evidence]):
        self._outputs = outputs
        for name, output in outputs.items():
            self[name] = {row: finished.get(name, {}).get(row, ()) for row in output.rows}

    def rows(self, table: str) -> list[Row]:
        """There are none if the scale lacks the table."""
        found = self.get(table, {})
        return [Row(table, row, self._outputs[table].rows[row], found[row]) for row in found]

    def subjects(self, *tables: str, having: Sequence[str]) -> dict[str, dict[str, Row]]:
        """Each model and data set for which all these methods are declared, with its rows by
        method. Runs that a later table repeats count once."""
        found: dict[str, dict[str, Row]] = {}
        seen = set()
        for table in tables:
            for subject, rows in self._by_subject(table).items():
                if not all(method in rows for method in having):
                    continue
                setups = frozenset(run.setup for method in having for run in rows[method].runs)
                if setups not in seen:
                    seen.add(setups)
                    found[f"{subject} ({table})" if subject in found else subject] = rows
        return found

    def _by_subject(self, table: str) -> dict[str, dict[str, Row]]:
        output = self._outputs.get(table)
        roles = output.roles if isinstance(output, Table) else {}
        found: dict[str, dict[str, Row]] = {}
        for row in self.rows(table):
            if role := roles.get(row.name):
                found.setdefault(role.subject, {})[role.method] = replace(row, columns=role.columns)
        return found


class Values:
    """Values by their address: a paper's, or those of a user's file. A missing one is a KeyError.

    `addresses` are the paper's, and say which positions a row has.
    """

    def __init__(self, numbers: Mapping[Address, float], addresses: Iterable[Address]) -> None:
        self._numbers = numbers
        self._addresses = addresses
        self.read: dict[Address, float] = {}  # those that `at` has given

    def at(self, row: Row, column: str, metric: str) -> float:
        address = row.table, row.name, column, metric
        return self.read.setdefault(address, self._numbers[address])

    def by_position(self, row: Row, metric: str) -> np.ndarray:
        """Of the columns that have a number in their name, unlike Avg and Gap."""
        own = (a[2] for a in self._addresses if (a[0], a[1], a[3]) == (row.table, row.name, metric))
        columns = [column for column in own if any(map(str.isdigit, column))]
        if not columns:
            raise KeyError(row.name)
        return np.array([self.at(row, column, metric) for column in columns])


Formula = Callable[[Values], float]
Bound = Literal["", "at floor", "at ceiling"]


@dataclass(frozen=True)
class Part:
    """One contrast of a claim, fixed beforehand, and positive if the claim is right."""

    label: str
    effect: Estimate | None  # None: not run
    unit: str = ""  # if not the claim's
    subject: str = ""  # the model and data set; a claim is assessed for each apart
    formula: Formula | None = None  # the same contrast, from printed values
    bound: Bound = ""  # both sides lie there
    floor_note: str = ""  # says so, if the side that is subtracted lies at the floor
    one_seed: bool = False  # of a training, so the interval has sampling alone
    records: Sequence[Record] = ()  # those that it rests on
    paper_effect: float | None = None  # `formula` of the paper's values; assessing fills it in

    @property
    def verdict(self) -> str:
        if self.effect is None:
            return "not run"
        if self.effect.above_zero:
            return "holds"
        if self.effect.below_zero:
            return "fails"
        return self.bound or "inconclusive"


Parts = Callable[[Tables], Iterable[Part]]


class Central(NamedTuple):
    """Marks a paper's central claim, and gives the effect that the paper leads with."""

    subject: str  # the paper's own model and data
    formula: Formula


@dataclass(frozen=True)
class Claim:
    """It says one thing. `parts` sees every declared row, also those with no finished run."""

    text: str
    parts: Parts = lambda tables: ()
    decimals: int = 1
    unit: str = ""  # of its effects
    central: Central | None = None
    same_as: "Claim | None" = None  # another package's claim, which this tests on further runs


def claim(
    text: str, *, unit: str = "points", decimals: int = 1, central: Central | None = None
) -> Callable[[Parts], Claim]:
    """Decorates the function that gives a claim's parts."""
    return lambda parts: Claim(text, parts, decimals, unit, central)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a package runs at one scale."""

    scope: str = ""  # the models and sizes, in a line
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()

    @classmethod
    def of(
        cls,
        scope: str,
        wanted: Mapping[str, T],
        makers: Mapping[str, Callable[[T], Table | Figure]],
    ) -> "Plan":
        """For a config that names each of its tables and figures, with what it runs on."""
        outputs = []
        for name, given in wanted.items():
            if name not in makers:
                raise InputError(unknown("table", name, makers))
            try:
                outputs.append(makers[name](given))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        return cls(scope=scope).holding(outputs)

    def holding(self, outputs: Sequence[Table | Figure]) -> "Plan":
        """The same scope, with these tables and figures in place of its own."""
        tables = [output for output in outputs if isinstance(output, Table)]
        figures = [output for output in outputs if isinstance(output, Figure)]
        return replace(self, tables=tables, figures=figures)

    @property
    def outputs(self) -> dict[str, Table | Figure]:
        return {t.name: t for t in self.tables} | {f.name: f for f in self.figures}

    def only(self, names: Sequence[str] | None) -> "Plan":
        """None keeps all tables and figures."""
        for name in names or ():
            if name not in self.outputs:
                raise InputError(unknown("table", name, self.outputs))
        kept = self.outputs if names is None else names
        return self.holding([output for name, output in self.outputs.items() if name in kept])

    @property
    def runs(self) -> list[Run]:
        """Each run once, however many tables or other runs use it."""
        unique: dict[tuple[str, int], Run] = {}
        for output in self.outputs.values():
            for run in with_needs(output.runs):
                unique.setdefault(run.identity, run)
        return list(unique.values())


PERCENT_METRICS = ("accuracy", "exact_match", "f1", "score")


def variance_of_percent(value: float, n: int) -> float:
    """Of one question's score. At 0 or 100, one of `n` questions might still differ."""
    return max(value * (100 - value), 100**2 / n)


def noise_of_percent(address: Address, value: float, n: int) -> Noise | None:
    """Of a share of `n` questions, as many as the paper's. A mean of such shares varies less."""
    if address[3] not in PERCENT_METRICS:
        return None
    sampling = variance_of_percent(value, n) / n
    return Noise(sampling, sampling, None, paper_seeds=1, widest=10.0, one_test_set=True)


@dataclass(frozen=True, kw_only=True)
class Study:
    """A package's experiments, named by an entry point in the group `posbias.papers`.

    One that is no `Paper` is our own, and has no published values to compare with.
    """

    package: str
    title: str
    claims: Sequence[Claim]
    note: str = ""
    config: type[Settings] = Settings  # of its section in a scale's file
    plan: Callable[[Any, Path | None], Plan] = lambda config, data: Plan()
    # A run's model and data, in words. Without it, reports give the plan's `scope`.
    ran_on: Callable[[Record], str] | None = None
    # For a value that comes with its `n` alone, as in a CSV. None: that says too little.
    noise_of_value: Callable[[Address, float, int], Noise | None] = noise_of_percent


@dataclass(frozen=True, kw_only=True)
class Paper(Study):
    """A published study, which we reproduce."""

    citation: str
    reference: Path | None = None  # its reported values
    # Printed values that are one cell less another, so that a CSV need only give those two.
    differences: Mapping[Address, tuple[Address, Address]] = field(default_factory=dict)

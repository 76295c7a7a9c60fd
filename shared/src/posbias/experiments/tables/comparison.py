"""Finished runs and reference values to cells and claims with their verdicts."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from posbias.evaluation.intervals import Estimate
from posbias.experiments.runs.run import Record, Run
from posbias.experiments.tables.declarations import (
    Address,
    Cell,
    Claim,
    Evidence,
    Figure,
    Output,
    Paper,
    Part,
    Plan,
    Study,
    Table,
    Tables,
    Values,
)
from posbias.experiments.tables.reference import PaperValue, read_reference
from posbias.experiments.tables.scales import Scale
from posbias.experiments.tables.verdicts import COMPARED, assess_value, claim_verdict, corrected

# From a row's declared runs to the finished ones: local, or published.
Lookup = Callable[[Sequence[Run]], list[Record]]


@dataclass(frozen=True)
class AssessedCell:
    table: str
    row: str
    column: str
    metric: str
    ours: Cell | None
    paper: PaperValue | None
    tolerance: float | None
    verdict: str
    note: str = ""

    @property
    def address(self) -> Address:
        return self.table, self.row, self.column, self.metric


CellsByPackage = Mapping[str, Sequence[AssessedCell]]


@dataclass(frozen=True)
class AssessedClaim:
    """One claim on one model and data set."""

    number: int
    claim: Claim
    verdict: str
    weakest: Part | None
    parts: list[Part]  # with corrected intervals
    subject: str = ""

    @property
    def effect(self) -> Estimate | None:
        return self.weakest.effect if self.weakest else None

    @property
    def paper_effect(self) -> float | None:
        """The paper's value of the same contrast."""
        return self.weakest.paper_effect if self.weakest else None

    @property
    def one_seed(self) -> bool:
        return any(part.one_seed for part in self.parts)

    @property
    def floor_note(self) -> str:
        """Says so if the verdict rests on a lead over a rival that scores next to nothing."""
        if not (self.weakest and (note := self.weakest.floor_note)):
            return ""
        return f"{self.weakest.label}: {note}" if len(self.parts) > 1 else note


@dataclass(frozen=True)
class Comparison:
    """One study at one scale."""

    study: Study
    plan: Plan
    evidence: dict[str, Evidence]  # by table or figure
    cells: list[AssessedCell]
    claims: list[AssessedClaim]
    records: list[Record]

    @property
    def is_paper(self) -> bool:
        return isinstance(self.study, Paper)

    @property
    def coverage(self) -> Counter[str]:
        """The paper's values, by verdict."""
        return Counter(cell.verdict for cell in self.cells if cell.paper)

    @property
    def has_results(self) -> bool:
        return bool(self.records) or any(cell.ours for cell in self.cells)

    @property
    def shown(self) -> list[Table | Figure]:
        """The tables that have a value of ours, and the figures that can be drawn."""
        measured = {cell.table for cell in self.cells if cell.ours}
        tables = [table for table in self.plan.tables if table.name in measured]
        figures = [own for own in self.plan.figures if own.can_be_drawn(self.evidence[own.name])]
        return [*tables, *figures]

    @property
    def tested(self) -> list[AssessedClaim]:
        return [assessed for assessed in self.claims if assessed.effect]

    @property
    def central(self) -> tuple[Claim, str, float] | None:
        """The central claim, and the subject and the effect that the paper leads with."""
        values = _values_of(reference_of(self.study))
        found = ((claim, claim.central) for claim in self.study.claims if claim.central)
        return next(((claim, own.subject, own.formula(values)) for claim, own in found), None)

    def follows_protocol(self, assessed: AssessedClaim) -> bool:
        """Whether the values behind a verdict can be set against the paper's."""
        if not (assessed.weakest and assessed.weakest.formula):
            return False
        return effect_in(self._compared_values, assessed.weakest) is not None

    @cached_property
    def _compared_values(self) -> Values:
        compared = (cell for cell in self.cells if cell.verdict in COMPARED)
        numbers = {cell.address: float(cell.paper.value) for cell in compared if cell.paper}
        return Values(numbers, [cell.address for cell in self.cells if cell.paper])

    def ran_on(self, assessed: AssessedClaim) -> list[str]:
        """The models and data behind a verdict."""
        records = [record for part in assessed.parts for record in part.records]
        if not (records and self.study.ran_on):
            return [self.plan.scope]
        return list(dict.fromkeys(map(self.study.ran_on, records)))

    @property
    def runs_done(self) -> str:
        """Published runs may have seeds that the scale does not ask for."""
        declared = self.plan.runs
        done = sum(run.record_among(self.records) is not None for run in declared)
        words = f"{done} of {len(declared)} runs"
        further = len(self.records) - done
        return f"{words}, and {further} with other seeds" if further > 0 else words


def reference_of(study: Study) -> dict[Address, PaperValue]:
    return read_reference(study.reference) if isinstance(study, Paper) else {}


def compare_all(scale: Scale, lookup: Lookup) -> list[Comparison]:
    return [compare(scale, package, lookup) for package in scale.plans]


def compare(scale: Scale, package: str, lookup: Lookup) -> Comparison:
    plan = scale.plan(package)
    study = scale.studies[package]
    evidence = {name: gather(output, lookup) for name, output in plan.outputs.items()}
    reference = reference_of(study)
    cells = [c for t in plan.tables for c in assess_table(t, evidence[t.name], reference)]
    declared = {table.name for table in plan.tables}
    undeclared = {at: value for at, value in reference.items() if at[0] not in declared}
    cells += assess_cells({}, undeclared)
    claims = list(assess_claims(study, Tables(plan.outputs, evidence)))
    if not scale.judge_claims:
        withheld = partial(replace, verdict="not judged", weakest=None, parts=[])
        claims = [own if own.verdict == "not run" else withheld(own) for own in claims]
    return Comparison(study, plan, evidence, cells, claims, lookup(plan.runs))


def assess_claims(
    study: Study, tables: Tables, measure: Callable[[Part], Part] = lambda part: part
) -> Iterator[AssessedClaim]:
    """For each model and data set apart. A claim with no parts at this scale has not run."""
    values = _values_of(reference_of(study))
    for number, claim in enumerate(study.claims, 1):
        parts = map(measure, claim.parts(tables))
        with_paper = [replace(part, paper_effect=effect_in(values, part)) for part in parts]
        for subject in list(dict.fromkeys(part.subject for part in with_paper)) or [""]:
            own = corrected([part for part in with_paper if part.subject == subject])
            verdict, weakest = claim_verdict(own)
            yield AssessedClaim(number, claim, verdict, weakest, own, subject)


def effect_in(values: Values, part: Part) -> float | None:
    try:
        return float(part.formula(values)) if part.formula else None
    except KeyError:
        return None


def _values_of(reference: Mapping[Address, PaperValue]) -> Values:
    return Values({address: float(paper.value) for address, paper in reference.items()}, reference)


def gather(output: Output, lookup: Lookup) -> Evidence:
    return {row: records for row, runs in output.rows.items() if (records := lookup(runs))}


def assess_table(
    table: Table, evidence: Evidence, reference: dict[Address, PaperValue]
) -> list[AssessedCell]:
    """Every value of the paper's table in its order, run or not; then cells that only we have."""
    ours = {(table.name, c.row, c.column, c.metric): c for c in table.cells(evidence)}
    theirs = {address: value for address, value in reference.items() if address[0] == table.name}
    return assess_cells(ours, theirs)


def assess_cells(
    ours: Mapping[Address, Cell], theirs: Mapping[Address, PaperValue]
) -> list[AssessedCell]:
    assessed = []
    for address in dict.fromkeys([*theirs, *ours]):
        cell, value = ours.get(address), theirs.get(address)
        found = assess_value(cell, value)
        assessed.append(
            AssessedCell(*address, cell, value, found.tolerance, found.verdict, found.note)
        )
    return assessed

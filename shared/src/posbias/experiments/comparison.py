"""Finished runs and reference values to cells and claims with their verdicts."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from posbias.experiments.claim_verdicts import claim_verdict, corrected
from posbias.experiments.declarations import Cell, Claim, Evidence, Figure, Paper, Part, Plan, Table
from posbias.experiments.reference import Address, PaperValue, read_reference
from posbias.experiments.runs import Record, Run
from posbias.experiments.scales import Scale
from posbias.experiments.verdicts import judge_value
from posbias.metrics.intervals import Estimate

# From a row's declared runs to the finished ones: local, or published.
Lookup = Callable[[Sequence[Run]], list[Record]]


@dataclass(frozen=True)
class JudgedCell:
    table: str
    row: str
    column: str
    metric: str
    ours: Cell | None
    paper: PaperValue | None
    tolerance: float | None
    verdict: str
    note: str = ""


@dataclass(frozen=True)
class JudgedClaim:
    number: int
    claim: Claim
    verdict: str
    weakest: Part | None
    parts: list[Part]  # with corrected intervals

    @property
    def effect(self) -> Estimate | None:
        return self.weakest.effect if self.weakest else None

    @property
    def contrasts(self) -> Counter[str]:
        """Those of the way that decided the claim, by verdict."""
        way = self.weakest.way if self.weakest else ""
        return Counter(part.verdict for part in self.parts if part.way == way)


@dataclass(frozen=True)
class Comparison:
    """One paper at one scale."""

    paper: Paper
    plan: Plan
    evidence: dict[str, Evidence]  # by table or figure
    cells: list[JudgedCell]
    claims: list[JudgedClaim]
    records: list[Record]

    @property
    def coverage(self) -> Counter[str]:
        """The paper's values, by verdict."""
        return Counter(cell.verdict for cell in self.cells if cell.paper)

    def ran_on(self, claim: Claim) -> list[str]:
        """The models and data behind a claim."""
        tables = (self.evidence.get(name, {}) for name in claim.tables)
        records = [record for rows in tables for row in rows.values() for record in row]
        if not (records and self.paper.ran_on):
            return [self.plan.scope]
        return list(dict.fromkeys(map(self.paper.ran_on, records)))

    @property
    def runs_done(self) -> str:
        """Published runs may have seeds that the scale does not ask for."""
        declared = self.plan.runs
        done = sum(run.record_among(self.records) is not None for run in declared)
        words, further = f"{done} of {len(declared)} runs", len(self.records) - done
        return f"{words}, and {further} with other seeds" if further > 0 else words


def compare(scale: Scale, package: str, lookup: Lookup) -> Comparison:
    paper, plan = scale.papers[package], scale.plan(package)
    evidence = {name: gather(output, lookup) for name, output in plan.outputs.items()}
    reference = read_reference(paper.reference)
    cells = [c for t in plan.tables for c in judge_table(t, evidence[t.name], reference)]
    declared = {table.name for table in plan.tables}
    cells += [
        JudgedCell(*address, None, value, None, "not run")
        for address, value in reference.items()
        if address[0] not in declared
    ]

    claims = []
    all_rows: dict[str, Evidence] = {
        name: {row: evidence[name].get(row, ()) for row in output.rows}
        for name, output in plan.outputs.items()
    }
    for number, claim in enumerate(paper.claims, 1):
        parts = corrected(list(claim.parts(all_rows)))
        verdict, weakest = claim_verdict(parts)
        if not scale.judge_claims and verdict != "not run":
            verdict, weakest, parts = "not judged", None, []
        claims.append(JudgedClaim(number, claim, verdict, weakest, parts))
    return Comparison(paper, plan, evidence, cells, claims, lookup(plan.runs))


def gather(output: Table | Figure, lookup: Lookup) -> Evidence:
    return {row: records for row, runs in output.rows.items() if (records := lookup(runs))}


def judge_table(
    table: Table, evidence: Evidence, reference: dict[Address, PaperValue]
) -> list[JudgedCell]:
    """Every value of the paper's table in its order, run or not; then cells that only we have."""
    ours = {(table.name, c.row, c.column, c.metric): c for c in table.cells(evidence)}
    theirs = {address: value for address, value in reference.items() if address[0] == table.name}
    judged = []
    for address in dict.fromkeys([*theirs, *ours]):
        cell, value = ours.get(address), theirs.get(address)
        found = judge_value(cell, value)
        judged.append(JudgedCell(*address, cell, value, found.tolerance, found.verdict, found.note))
    return judged

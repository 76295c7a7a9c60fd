"""Values that come without their runs, set against a paper's or against other such values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from math import sqrt

import numpy as np
from scipy.special import stdtrit

from posbias.evaluation.intervals import PERCENT, RISK, Estimate, normal_quantile, within
from posbias.experiments.tables.comparison import (
    AssessedCell,
    Comparison,
    assess_cells,
    assess_claims,
    effect_in,
    reference_of,
)
from posbias.experiments.tables.contrasts import bound_of
from posbias.experiments.tables.declarations import (
    Address,
    Cell,
    Evidence,
    Paper,
    Part,
    Plan,
    Tables,
    Values,
)
from posbias.experiments.tables.reference import PaperValue
from posbias.experiments.tables.scales import Scale
from posbias.experiments.tables.value_files import Results

STEP = 1e-6  # of a value, to find its weight in a contrast
ONE_SIDED = {"not run": "only in B", "no paper value": "only in A"}


def compare_values(scale: Scale, package: str, results: Results, source: str) -> Comparison:
    """`scale` is that of the papers, and `source` names the file."""
    study = scale.studies[package]
    plan = Plan(scope=f"the values in {source}", tables=scale.plan(package).tables)
    reference = reference_of(study)
    ours = {
        address: replace(cell, noise=None) if (package, *address) in results.off_protocol else cell
        for address, cell in results.of(package).items()
    }
    if isinstance(study, Paper):
        ours = dict(_differences(study, ours)) | ours
    comparable = {address: cell for address, cell in ours.items() if cell.noise}
    measure = partial(_measured, cells=comparable, reference=reference)
    claims = list(assess_claims(study, Tables(plan.outputs, {}), measure))
    evidence: dict[str, Evidence] = {name: {} for name in plan.outputs}
    return Comparison(study, plan, evidence, assess_cells(ours, reference), claims, [])


def _differences(paper: Paper, cells: Mapping[Address, Cell]) -> Iterator[tuple[Address, Cell]]:
    for address, sides in paper.differences.items():
        first, second = map(cells.get, sides)
        if first and first.noise and second and second.noise:
            value = first.estimate.value - second.estimate.value
            n = min(first.n, second.n)
            noise = paper.noise_of_value(address, value, n)
            yield address, Cell(*address[1:], Estimate(value), n, 1, noise)


def _measured(
    part: Part, cells: Mapping[Address, Cell], reference: Mapping[Address, PaperValue]
) -> Part:
    """With the effect that the values give, and an interval that needs no pairing.

    Values on the same side of a contrast are taken to move together, and its two sides apart.
    Real answers are correlated less within a side and more between them, so this errs wide.
    """
    numbers = {address: cell.estimate.value for address, cell in cells.items()}
    given = Values(numbers, reference)
    value = effect_in(given, part)
    if value is None or part.formula is None:
        return part
    used = [cells[address] for address in given.read]
    nudged = (Values(numbers | {at: numbers[at] + STEP}, reference) for at in given.read)
    weights = np.array([(part.formula(values) - value) / STEP for values in nudged])
    noises = [cell.noise for cell in used if cell.noise]

    def error(variances: list[float]) -> float:
        pulls = weights * np.sqrt(variances)
        return float(np.hypot(pulls[pulls > 0].sum(), pulls[pulls < 0].sum()))

    reach = normal_quantile(RISK) * error([noise.sampling for noise in noises])
    seeded = [cell.seeds for cell in used if cell.noise and cell.noise.over_seeds]
    if seeded:
        over_seeds = error([noise.over_seeds or 0.0 for noise in noises]) / sqrt(min(seeded))
        reach = max(reach, float(stdtrit(min(seeded) - 1, 1 - RISK / 2)) * over_seeds)

    levels = np.array([cell.estimate.value for cell in used])
    room = weights[:, None] * (np.array([noise.limits for noise in noises]) - levels[:, None])
    effect = Estimate(value, value - reach, value + reach) if reach else Estimate(value)
    effect = within(effect, value + room.min(axis=1).sum(), value + room.max(axis=1).sum())
    are_percents = all(noise.limits == PERCENT for noise in noises)
    return replace(
        part,
        effect=effect,
        bound=bound_of(*levels) if are_percents else "",
        one_seed=any(noise.over_seeds is None for noise in noises),
    )


def results_of(comparisons: list[Comparison]) -> Results:
    """A run of another protocol gets the noise that its value and its `n` imply."""
    cells = {}
    for comparison in comparisons:
        study = comparison.study
        for assessed in comparison.cells:
            if cell := assessed.ours:
                address = assessed.address
                noise = cell.noise or study.noise_of_value(address, cell.estimate.value, cell.n)
                cells[study.package, *address] = replace(cell, noise=noise)
    return Results(cells)


def compare_two(first: Results, second: Results) -> dict[str, list[AssessedCell]]:
    """By package. The second takes the paper's place in the rule for values."""
    found = {}
    for package in dict.fromkeys(address[0] for address in (*first.cells, *second.cells)):
        others = second.of(package)
        ours = {at: _against(cell, others.get(at)) for at, cell in first.of(package).items()}
        theirs = {
            address: PaperValue(Decimal(f"{cell.estimate.value:.4f}"), "printed")
            for address, cell in others.items()
        }
        found[package] = [
            replace(cell, verdict=ONE_SIDED.get(cell.verdict, cell.verdict))
            for cell in assess_cells(ours, theirs)
        ]
    return found


def _against(cell: Cell, other: Cell | None) -> Cell:
    if not (cell.noise and other and other.noise):
        return replace(cell, noise=None)
    noise = replace(cell.noise, paper_sampling=other.noise.sampling, paper_seeds=other.seeds)
    if noise.over_seeds is not None:  # the rule takes one spread for both sides
        noise = replace(noise, over_seeds=max(noise.over_seeds, other.noise.over_seeds or 0.0))
    return replace(cell, noise=noise)

"""The rules that judge cells and claims. docs/verdicts.md explains them."""

from collections import defaultdict
from collections.abc import Sequence

from scipy.special import stdtrit

from posbias.experiments.declarations import Cell, Part
from posbias.experiments.reference import PaperValue
from posbias.metrics.intervals import Estimate

CELL_VERDICTS = ("matches", "differs", "inconclusive", "not comparable", "not run")


def tolerance(cell: Cell, paper: PaperValue, cells_in_table: int) -> float | None:
    """How far two faithful runs may lie apart, with a 5% risk for the table as a whole."""
    noise = cell.noise
    if noise is None or noise.over_seeds is None:
        return None
    # The observed spread includes sampling. What is left is training, taken as equal on both sides.
    training = max(0.0, noise.over_seeds - noise.sampling)
    estimated = training * (1 / cell.seeds + 1 / noise.paper_seeds)
    variance = estimated + noise.sampling / cell.seeds + noise.paper_sampling / noise.paper_seeds
    # Satterthwaite: only the training part is estimated, and from few seeds.
    freedom = (cell.seeds - 1) * (variance / estimated) ** 2 if estimated else float("inf")
    quantile = float(stdtrit(min(freedom, 1e6), 1 - 0.025 / cells_in_table))
    reading = noise.plot_error if paper.origin == "plot" else 0.0
    return quantile * variance**0.5 + paper.rounding + reading


def cell_verdict(cell: Cell | None, paper: PaperValue | None, cells_in_table: int) -> str:
    if cell is None:
        return "not run"
    if paper is None:
        return "no paper value"
    if cell.noise is None:
        return "not comparable"
    allowed = tolerance(cell, paper, cells_in_table)
    if allowed is None:
        return "inconclusive"
    if abs(cell.estimate.value - float(paper.value)) > allowed:
        return "differs"
    return "matches" if allowed <= cell.noise.widest else "inconclusive"


def part_verdict(part: Part) -> str:
    if part.effect is None:
        return "not run"
    if part.effect.low is not None and part.effect.low > 0:
        return "holds"
    if part.effect.high is not None and part.effect.high < 0:
        return "fails"
    return "inconclusive"


def claim_verdict(parts: Sequence[Part]) -> tuple[str, Estimate | None]:
    """The verdict and the effect: those of the weakest part of the strongest way."""
    if not any(part.effect for part in parts):
        return "not run", None
    ways = defaultdict(list)
    for part in parts:
        ways[part.way].append(part)
    verdict, effect = max(map(_judge_way, ways.values()), key=_strength)
    return verdict, effect


def _judge_way(parts: list[Part]) -> tuple[str, Estimate | None]:
    measured = [(part_verdict(part), part.effect) for part in parts if part.effect]
    if not measured:
        return "inconclusive", None
    verdict, effect = min(measured, key=_strength)
    return (
        "inconclusive" if verdict == "holds" and len(measured) < len(parts) else verdict
    ), effect


def _strength(judged: tuple[str, Estimate | None]) -> tuple[int, float]:
    verdict, effect = judged
    rank = ("fails", "inconclusive", "holds").index(verdict)
    return rank, effect.value if effect else float("-inf")

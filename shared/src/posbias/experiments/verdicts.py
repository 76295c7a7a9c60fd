"""The rules that judge cells and claims. docs/verdicts.md explains them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.special import stdtrit

from posbias.experiments.declarations import Cell, Part
from posbias.experiments.reference import PaperValue
from posbias.metrics.intervals import Estimate

CELL_VERDICTS = ("matches", "differs", "inconclusive", "not comparable", "not run")


@dataclass(frozen=True)
class TableSpread:
    """A few seeds say little about one cell's spread, so the cells of a table pool theirs."""

    paper_values: int
    variance: float = 0.0
    freedom: float = 1e6  # as good as infinite, for results that no seed changes

    @classmethod
    def of(cls, cells: Iterable[Cell], paper_values: int) -> "TableSpread":
        seeded = [(c, c.noise.over_seeds or 0.0) for c in cells if c.noise and c.seeds > 1]
        if not seeded:
            return cls(paper_values)
        # A row's cells come from the same runs, so each row counts once.
        freedom = sum({cell.row: cell.seeds - 1 for cell, _ in seeded}.values())
        return cls(paper_values, fmean(variance for _, variance in seeded), freedom)


def tolerance(cell: Cell, paper: PaperValue, table: TableSpread) -> float | None:
    """How far two faithful results may lie apart, with a 5% risk for the table as a whole."""
    noise = cell.noise
    if noise is None or noise.over_seeds is None:
        return None
    # The spread includes sampling. What is left is training, taken as equal on both sides.
    spread = max(noise.over_seeds, table.variance) if cell.seeds > 1 else 0.0
    training = max(0.0, spread - noise.sampling)
    ours = (training + noise.sampling) / cell.seeds
    theirs = (training + noise.paper_sampling) / noise.paper_seeds
    quantile = float(stdtrit(table.freedom, 1 - 0.025 / table.paper_values))
    reading = noise.plot_error if paper.origin == "plot" else 0.0
    return quantile * (ours + theirs) ** 0.5 + paper.rounding + reading


def cell_verdict(cell: Cell | None, paper: PaperValue | None, table: TableSpread) -> str:
    if cell is None:
        return "not run"
    if paper is None:
        return "no paper value"
    if cell.noise is None:
        return "not comparable"
    allowed = tolerance(cell, paper, table)
    if allowed is None:
        return "inconclusive"
    if abs(cell.estimate.value - float(paper.value)) > allowed:
        return "inconclusive" if paper.doubt else "differs"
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

"""The rules that assess a value against the paper's, and a claim by its contrasts.

docs/verdicts.md explains them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, sqrt
from operator import itemgetter

from scipy.special import bdtr, stdtrit

from posbias.evaluation.intervals import Estimate
from posbias.experiments.tables.declarations import Cell, Noise, Part
from posbias.experiments.tables.reference import PaperValue

CELL_VERDICTS = ("matches", "differs", "inconclusive", "not comparable", "not run")
COMPARED = CELL_VERDICTS[:3]  # the verdicts of a value that ran by the paper's protocol

MATCHING_LEVEL = 0.95
DIFFERING_LEVEL = 0.99
ONE_SEED_MARGIN = 0.25  # of the cap on width, for the training's spread that one seed hides
# The share of faithful values that differ: 1% by sampling, and up to as many again by training.
CHANCE = 0.02

# These serve only to advise on seeds and questions. No verdict depends on them.
ASSUMED_TRAINING = 0.1  # the standard deviation over seeds, as a share of the cap on width
MORE_SEEDS = (2, 3, 4, 5, 6, 8, 10, 15, 20)
TIMES_THE_QUESTIONS = (1.25, 1.5, 2, 3, 5, 10)


# From the weakest to the strongest. At a floor or a ceiling, the test had no room to show anything.
TESTED = ("fails", "inconclusive", "at floor", "at ceiling", "holds")


@dataclass(frozen=True)
class Assessment:
    verdict: str
    tolerance: float | None = None  # at 95%
    note: str = ""  # marks one seed; of an inconclusive value, why, and what would decide it


@dataclass(frozen=True)
class Outlook:
    """What can be said of a value before it has run."""

    can_be_decided: bool  # a faithful result can match
    tolerance: float  # expected, at 95%
    remedy: str = ""  # if it cannot: as in "3 seeds or 750 questions". Empty if nothing would do
    seeds: int | None = None  # the fewest that would decide it with these questions
    questions: int | None = None  # the fewest that would decide it with these seeds


def tolerance(cell: Cell, paper: PaperValue, level: float = MATCHING_LEVEL) -> float:
    """How far apart two faithful results may lie. It depends on no other row."""
    noise = _noise_of(cell)
    # Training varies as much on both sides. Seeds with test sets of their own also show sampling.
    training = (noise.over_seeds or 0.0) if cell.seeds > 1 else 0.0
    if noise.one_test_set:
        sampling = noise.sampling + noise.paper_sampling
    else:
        training = max(0.0, training - noise.sampling)
        sampling = noise.sampling / cell.seeds + noise.paper_sampling / noise.paper_seeds
    from_seeds = training / cell.seeds + training / noise.paper_seeds
    variance = sampling + from_seeds
    # Welch and Satterthwaite, with the sampling variance taken as known.
    freedom = (cell.seeds - 1) * (variance / from_seeds) ** 2 if from_seeds else inf
    quantile = float(stdtrit(min(freedom, 1e9), (1 + level) / 2))
    reading = noise.plot_error if paper.origin == "plot" else 0.0
    return quantile * sqrt(variance) + paper.rounding + reading


def assess_value(cell: Cell | None, paper: PaperValue | None) -> Assessment:
    if cell is None:
        return Assessment("not run")
    if paper is None:
        return Assessment("no paper value")
    if cell.noise is None:
        return Assessment("not comparable")
    verdict, reason = _verdict(cell, paper)
    notes = []
    if cell.noise.over_seeds is None:
        notes.append("one seed" if cell.seeds == 1 else "judged as one seed, for want of a spread")
    if verdict == "inconclusive":
        notes.append(reason)
        remedy = _in_words(*_what_would_decide(cell, paper))
        notes.append(f"{remedy or 'no likely number of seeds or questions'} would decide it")
    return Assessment(verdict, tolerance(cell, paper), "; ".join(notes))


def most_by_chance(compared: int, risk: float = 0.05) -> int:
    """Of so many faithful values, no more than this differ but for that risk."""
    return next(
        k for k in range(compared + 1) if k == compared or bdtr(k, compared, CHANCE) >= 1 - risk
    )


def outlook(cell: Cell, paper: PaperValue, seeds: int) -> Outlook:
    """Whether `seeds` runs can decide a value that has not run, and what would.

    `cell` gives the size and the noise of one run. Its value is taken to be the paper's.
    """
    cell = _with_seeds(replace(cell, estimate=Estimate(float(paper.value))), seeds)
    if _verdict(cell, paper)[0] == "matches":
        return Outlook(True, tolerance(cell, paper))
    needed = _what_would_decide(cell, paper)
    return Outlook(False, tolerance(cell, paper), _in_words(*needed), *needed[:2])


def _verdict(cell: Cell, paper: PaperValue) -> tuple[str, str]:
    """With the reason, if it is inconclusive."""
    noise = _noise_of(cell)
    distance = abs(cell.estimate.value - float(paper.value))
    matching = tolerance(cell, paper, MATCHING_LEVEL)
    differing = tolerance(cell, paper, DIFFERING_LEVEL)
    margin = ONE_SEED_MARGIN * noise.widest if noise.over_seeds is None else 0.0
    if distance <= matching <= noise.widest:
        return "matches", ""
    if distance <= matching:
        return "inconclusive", f"the tolerance is wider than {noise.widest:g}"
    if distance <= differing:
        return "inconclusive", "between the 95% and the 99% tolerance"
    if distance <= differing + margin:
        return "inconclusive", "too little beyond the 99% tolerance for one seed"
    if paper.doubt:
        return "inconclusive", "far from the paper's value, which is doubtful"
    return "differs", ""


def _what_would_decide(
    cell: Cell, paper: PaperValue
) -> tuple[int | None, int | None, tuple[int, int] | None]:
    """If our value and its spread stay: the fewest seeds, the fewest questions, or else both."""
    noise = _noise_of(cell)
    seeds_matter = noise.over_seeds != 0 or not noise.one_test_set
    more_seeds = [seeds for seeds in MORE_SEEDS if seeds > cell.seeds and seeds_matter]
    more_questions = [ceil(times * cell.n) for times in TIMES_THE_QUESTIONS]

    def decides(seeds: int, n: int) -> bool:
        larger = replace(cell, n=n, noise=replace(noise, sampling=noise.sampling * cell.n / n))
        return _verdict(_with_seeds(larger, seeds), paper)[0] != "inconclusive"

    seeds = next((seeds for seeds in more_seeds if decides(seeds, cell.n)), None)
    questions = next((n for n in more_questions if decides(cell.seeds, n)), None)
    if seeds or questions:
        return seeds, questions, None
    pairs = ((seeds, n) for seeds in more_seeds for n in more_questions)
    return None, None, next((pair for pair in pairs if decides(*pair)), None)


def _with_seeds(cell: Cell, seeds: int) -> Cell:
    """A training whose spread is not known yet is given the assumed one."""
    noise = _noise_of(cell)
    if noise.over_seeds is None and seeds > 1:
        spread = (ASSUMED_TRAINING * noise.widest) ** 2
        if not noise.one_test_set:
            spread += noise.sampling
        noise = replace(noise, over_seeds=spread)
    return replace(cell, seeds=seeds, noise=noise)


def _in_words(seeds: int | None, questions: int | None, both: tuple[int, int] | None) -> str:
    if both:
        return f"{both[0]} seeds with {both[1]:,} questions"
    counts = {"seeds": seeds, "questions": questions}
    return " or ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _noise_of(cell: Cell) -> Noise:
    if cell.noise is None:
        raise ValueError("only a cell of the paper's protocol has a tolerance")
    return cell.noise


def corrected(parts: Sequence[Part]) -> list[Part]:
    """Any one contrast can make a claim fail, so the upper ends are corrected for their number."""
    tested = sum(part.effect.low is not None for part in parts if part.effect)

    def widened(part: Part) -> Part:
        if (effect := part.effect) is None or effect.low is None:
            return part
        return replace(part, effect=Estimate(effect.value, effect.low, effect.among(tested).high))

    return list(map(widened, parts))


def claim_verdict(parts: Sequence[Part]) -> tuple[str, Part | None]:
    """Of `corrected` parts: the verdict, and the weakest part that has run."""
    measured = [(TESTED.index(p.verdict), p.effect.value, p) for p in parts if p.effect]
    if not measured:
        return "not run", None
    *_, weakest = min(measured, key=itemgetter(0, 1))
    is_incomplete = weakest.verdict != "fails" and len(measured) < len(parts)
    return "inconclusive" if is_incomplete else weakest.verdict, weakest

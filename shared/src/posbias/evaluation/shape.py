"""Whether accuracy depends on position, without taking noise for a bias or ignorance for none.

Best minus worst is positive even for a flat model. So the contrasts are fixed beforehand, and
share a risk of 5%: each position against the others, and the start, middle and end in pairs.
"""

from dataclasses import dataclass
from itertools import combinations
from math import ceil

from posbias.evaluation.intervals import RISK, Estimate, normal_quantile
from posbias.evaluation.marks import Marks, Reading, gap
from posbias.evaluation.scores import Scores

NEGLIGIBLE = 10.0  # points between any two positions, which "flat" rules out
DIFFERENT = 10.0  # points between the papers' metric and the guarded one, at one position


@dataclass(frozen=True)
class Diagnosis:
    name: str
    advice: str
    contrasts: dict[str, Estimate]  # with intervals that are corrected for their number
    is_biased: bool = False
    questions_needed: int | None = None  # to decide an undecided one


def describe(scores: Scores, measure: str | None = None) -> Diagnosis:
    """By default from the guarded marks, where `scores` has them."""
    marks = Marks.of(scores, measure or scores.strictest)
    count = len(marks.positions)
    if count == 1:
        return Diagnosis("one position only", "A bias needs at least two to show.", {})

    regions = {"start": [0], "middle": list(range(1, count - 1)), "end": [count - 1]}
    pairs = list(combinations((name for name in regions if regions[name]), 2))
    readings = {f"{a} − {b}": gap(regions[a], regions[b]) for a, b in pairs}
    alone = {p: f"position {p} − the others" for p in marks.positions if count > 2}
    for index, label in enumerate(alone.values()):
        readings[label] = gap([index], [n for n in range(count) if n != index])
    found = {label: marks.estimate(read).among(len(readings)) for label, read in readings.items()}

    if not any(estimate.above_zero or estimate.below_zero for estimate in found.values()):
        return _without_bias(marks, found)
    wins = {(a, b) for a, b in pairs if found[f"{a} − {b}"].above_zero}
    wins |= {(b, a) for a, b in pairs if found[f"{a} − {b}"].below_zero}
    winners = {a for a, _ in wins} - {b for _, b in wins}
    favoured = " and the ".join(region for region in regions if region in winners)
    name = f"favours the {favoured}" if winners else "differs by position"
    advice = "The difference is beyond noise."
    if wins >= {("start", "middle"), ("end", "middle")}:
        name = "favours the start and the end"
        advice = "It loses the middle."
    if lost := [str(position) for position, label in alone.items() if found[label].below_zero]:
        noun = "positions" if len(lost) > 1 else "position"
        advice += f" Accuracy is lower at {noun} {', '.join(lost)} than elsewhere."
    return Diagnosis(name, advice, found, is_biased=True)


def disagreement(scores: Scores) -> str:
    """A sentence with a space before it, if the papers' metric tells another story."""
    guarded = scores.curve(scores.strictest)
    papers = scores.curve("correct")
    apart = max((papers[p].value - guarded[p].value for p in guarded), key=abs)
    theirs = describe(scores, "correct").name
    if theirs != describe(scores).name:
        return f" By the papers' substring metric, the result would be: {theirs}."
    if abs(apart) >= DIFFERENT:
        side = "higher" if apart > 0 else "lower"
        return f" The papers' substring metric is up to {abs(apart):.0f} points {side}."
    return ""


def _without_bias(marks: Marks, found: dict[str, Estimate]) -> Diagnosis:
    """All pairs must pass for "flat", so their number needs no correction."""
    accuracy = marks.values.mean()
    hint = ""
    if accuracy >= 98:
        hint = " Nearly all answers are right, so try more items."
    elif accuracy <= 2:
        hint = " Nearly all answers are wrong, so check the responses, or try fewer items."

    pairs = [gap([a], [b]) for a, b in combinations(range(len(marks.positions)), 2)]
    if all(_is_negligible(marks.estimate(pair)) for pair in pairs):
        advice = (
            f"{marks.questions} questions rule out {NEGLIGIBLE:g} points between two positions."
        )
        return Diagnosis("flat", advice + hint, found)
    needed = _questions_needed(marks, pairs, len(found))
    advice = (
        f"{marks.questions} questions neither show a bias nor rule out one of {NEGLIGIBLE:g} "
        f"points. About {needed:,} would decide it."
    )
    return Diagnosis("undecided", advice + hint, found, questions_needed=needed)


def _is_negligible(difference: Estimate) -> bool:
    return all(end is not None and abs(end) < NEGLIGIBLE for end in difference)


def _questions_needed(marks: Marks, pairs: list[Reading], contrasts: int) -> int:
    """So many that the noisiest pair's intervals cannot reach both zero and NEGLIGIBLE."""
    # One more question, answered at only one of the two positions, keeps the variance above 0.
    variance = max(pair(marks.values[0]).var() for pair in pairs) + 100**2 / marks.questions
    errors = sum(normal_quantile(RISK / shared) for shared in (1, contrasts))
    needed = max(variance * (errors / NEGLIGIBLE) ** 2, 1.5 * marks.questions)
    return 50 * ceil(needed / 50)

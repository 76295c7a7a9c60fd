"""The rule that assesses a claim by its contrasts. docs/verdicts.md explains it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from posbias.evaluation.intervals import Estimate
from posbias.experiments.tables.declarations import Part

# From the weakest to the strongest. At a floor or a ceiling, the test had no room to show anything.
TESTED = ("fails", "inconclusive", "at floor", "at ceiling", "holds")


def corrected(parts: Sequence[Part]) -> list[Part]:
    """With each end of an interval corrected for the chances that its verdict has.

    A single contrast of a way can make it fail, and a single way can make the claim hold.
    """
    tested = Counter(part.way for part in parts if part.effect and part.effect.low is not None)

    def widened(part: Part) -> Part:
        if (effect := part.effect) is None or effect.low is None:
            return part
        low, high = effect.among(len(tested)).low, effect.among(tested[part.way]).high
        return replace(part, effect=Estimate(effect.value, low, high))

    return list(map(widened, parts))


def claim_verdict(parts: Sequence[Part]) -> tuple[str, Part | None]:
    """Of `corrected` parts: the verdict, and the weakest part of the strongest way."""
    if not any(part.effect for part in parts):
        return "not run", None
    ways = dict.fromkeys(part.way for part in parts)
    return max((_assess_way([p for p in parts if p.way == way]) for way in ways), key=_strength)


def _assess_way(parts: list[Part]) -> tuple[str, Part | None]:
    measured = [(part.verdict, part) for part in parts if part.effect]
    if not measured:
        return "inconclusive", None
    verdict, weakest = min(measured, key=_strength)
    is_incomplete = verdict != "fails" and len(measured) < len(parts)
    return "inconclusive" if is_incomplete else verdict, weakest


def _strength(assessed: tuple[str, Part | None]) -> tuple[int, float]:
    verdict, part = assessed
    rank = TESTED.index(verdict)
    return rank, part.effect.value if part and part.effect else float("-inf")

"""Whether a probe's scores keep within `--min-accuracy` and `--max-gap`."""

from collections.abc import Mapping

from pydantic import BaseModel

from posbias.evaluation.scores import EARLIER_ANSWERS, NOTABLE, Scores
from posbias.evaluation.shape import describe


class Gate(BaseModel):
    """The limits, in percent, and what fell short of them."""

    min_accuracy: float | None
    max_gap: float | None
    passed: bool
    reasons: list[str]  # why it failed, or else why it passed

    def __str__(self) -> str:
        return f"Gate: {'passed' if self.passed else 'FAILED'}. {' '.join(self.reasons)}"


def gate_of(
    by_length: Mapping[str, Scores], min_accuracy: float | None, max_gap: float | None
) -> Gate:
    """Every length must pass. The keys name the lengths."""
    checks: list[tuple[bool, str]] = []
    for length, scores in by_length.items():
        where = f"At {length}, the" if len(by_length) > 1 else "The"
        if EARLIER_ANSWERS in scores.notes and (min_accuracy, max_gap) != (None, None):
            checks.append((False, f"{where} server gave no reply, so its model was not judged."))
        if min_accuracy is not None:
            holds, words = _accuracy_check(scores, min_accuracy)
            checks.append((holds, f"{where} {words}."))
        if max_gap is not None:
            holds, words = _gap_check(scores, max_gap, len(by_length))
            checks.append((holds, f"{where} {words}."))
    passed = all(holds for holds, _ in checks)
    reasons = [words for holds, words in checks if holds == passed]
    return Gate(min_accuracy=min_accuracy, max_gap=max_gap, passed=passed, reasons=reasons)


def _accuracies(scores: Scores) -> dict[int, float]:
    return {position: found.value for position, found in scores.curve("guarded").items()}


def _accuracy_check(scores: Scores, least: float) -> tuple[bool, str]:
    accuracy, position = min((round(value, 9), at) for at, value in _accuracies(scores).items())
    holds = accuracy >= least
    side = "not below" if holds else "below"
    return holds, f"worst position, {position}, has {accuracy:.4g}%, which is {side} {least:g}"


def _gap_check(scores: Scores, most: float, lengths: int) -> tuple[bool, str]:
    """Best minus worst is positive even for a flat model, so a bias must also be shown."""
    accuracies = _accuracies(scores).values()
    if len(accuracies) < 2:
        return False, "gap cannot be judged with one position"
    if not any(accuracies):
        return False, "gap cannot be judged, since every answer is wrong"
    if max(scores.doubtful.get("refused", {}).values(), default=0) >= NOTABLE * scores.questions:
        return False, "gap cannot be judged, since the server refused too many prompts"
    if not _shows_bias(_with_last_position_lost(scores), lengths):
        return False, f"gap cannot be judged: {scores.questions} questions could show no bias"
    gap = round(max(accuracies) - min(accuracies), 9)
    words = f"gap between the best and the worst position is {gap:.4g} points"
    if gap <= most:
        return True, f"{words}, which is not above {most:g}"
    if _shows_bias(scores, lengths):
        return False, f"{words}, which is above {most:g}, and the bias is beyond noise"
    return True, f"{words}, but with {scores.questions} questions that may be noise (see --limit)"


def _shows_bias(scores: Scores, lengths: int) -> bool:
    """By the report's own contrasts, whose risk the lengths share too."""
    contrasts = (found.among(lengths) for found in describe(scores).contrasts.values())
    return any(found.above_zero or found.below_zero for found in contrasts)


def _with_last_position_lost(scores: Scores) -> Scores:
    """The plainest bias that so many questions could show."""
    marks = dict.fromkeys(scores.positions, "1" * scores.questions)
    marks[scores.positions[-1]] = "0" * scores.questions
    return Scores(items=scores.items, correct=marks)

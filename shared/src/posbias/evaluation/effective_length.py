"""The longest length at which a model still finds answers at every position."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from posbias.errors import InputError
from posbias.evaluation.marks import Marks
from posbias.evaluation.scores import Scores

KEPT = 0.85  # of the shortest length's mean, by the worst position of an effective length


def on_shared_questions(by_length: Mapping[int, Scores]) -> dict[int, Marks]:
    """A file may have a question that cannot be asked at every length."""
    shared = set.intersection(*(set(scores.ids) for scores in by_length.values()))
    if not shared:
        raise InputError("no question could be asked at all of these lengths")
    found = {}
    for length, scores in by_length.items():
        marks = Marks.of(scores, "guarded")
        kept = np.isin(scores.ids, list(shared))
        found[length] = replace(marks, values=marks.values[..., kept], ids=None)
    return found


def effective_length(by_length: Mapping[int, Marks], unit: str) -> tuple[int | None, str]:
    """And in words, with how sure that is."""
    bar = KEPT * by_length[min(by_length)].values.mean()
    worst = {
        length: min(marks.curve().values(), key=lambda e: e.value)
        for length, marks in by_length.items()
    }
    rule = f"the worst position keeps {KEPT:.0%} of the shortest length's mean, or {bar:.1f} points"
    if not bar:
        return None, "There is no effective length: every answer is wrong at the shortest one."
    passing = [length for length, estimate in worst.items() if estimate.value >= bar]
    if not passing:
        words = f"The effective length is below {min(by_length):,} {unit}: at no length {rule}."
    else:
        found = f"{max(passing):,} {unit}"
        if max(passing) == max(by_length):
            found = f"at least {found}"
        words = f"The effective length is {found}: the longest at which {rule}."
        if dips := [f"{n:,}" for n in worst if n < max(passing) and n not in passing]:
            words += f" It falls short of that at {', '.join(dips)}."
    if open_ := [f"{n:,}" for n, e in worst.items() if (e.low or 0) < bar <= (e.high or 100)]:
        words += f" At {', '.join(open_)}, more questions could change the answer."
    return max(passing, default=None), words

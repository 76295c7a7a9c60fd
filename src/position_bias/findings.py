"""Finished runs to what is known of each method, and to one recommendation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import expm1
from pathlib import Path
from statistics import median

import numpy as np

from posbias.cures.cure import Fitted
from posbias.evaluation.intervals import Estimate, over_questions
from posbias.evaluation.marks import Marks, contrast
from posbias.evaluation.scores import Scores
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.evidence import same_inputs
from posbias.reports.cell_text import interval
from position_bias.methods import BASE, Method

KEEP = "No cure is recommended, so keep what you have"
MORE = "More questions (--limit) can show a smaller gain"
CHOOSING, CONFIRMING = slice(0, None, 2), slice(1, None, 2)  # halves of the held-out questions


@dataclass(frozen=True)
class Finding:
    name: str
    scores: Scores
    seconds_to_make: float
    seconds_an_answer: float
    log_perplexities: Sequence[float]
    measure: str = "correct"
    advice: str = ""
    questions: slice | None = None  # None: all

    @property
    def marks(self) -> Marks:
        marks = Marks.of(self.scores, self.measure)
        return replace(marks, values=marks.values[..., self.questions or slice(None)], ids=None)

    @property
    def mean(self) -> Estimate:
        return self.marks.estimate()

    @property
    def worst(self) -> float:
        return min(estimate.value for estimate in self.marks.curve().values())

    def gain(self, other: "Finding") -> Estimate:
        return contrast(self.marks, other.marks)

    def perplexity_change(self, base: "Finding") -> Estimate | None:
        """In percent, of the geometric mean over passages."""
        if not self.log_perplexities:
            return None
        logs = over_questions(np.subtract(self.log_perplexities, base.log_perplexities))
        return logs.mapped(lambda nats: 100 * expm1(nats))

    def harm(self, base: "Finding", most_rise: float) -> str | None:
        if self.worst < base.worst:
            return "lowers the worst position"
        if (change := self.perplexity_change(base)) and change.value > most_rise:
            return f"raises perplexity by over {most_rise:g}%"
        return None


def findings(
    methods: Mapping[str, Method], records: Sequence[Record], measure: str = "correct"
) -> dict[str, Finding]:
    """Of the methods whose runs are all there, on the base model's weights and questions."""

    def finished(method: Method) -> list[Record]:
        return [record for run in method.runs if (record := run.record_among(records))]

    found, base = {}, finished(methods[BASE])
    for name, method in methods.items():
        own = finished(method)
        if len(own) == len(method.runs) and len(base) == 2 and same_inputs(own, base):
            *fits, test, effects = own
            found[name] = Finding(
                name=method.label,
                scores=Scores.model_validate(test.result),
                seconds_to_make=sum(fit.provenance.seconds for fit in fits),
                seconds_an_answer=median(effects.result["seconds"]),
                log_perplexities=effects.result["log_perplexities"],
                measure=measure,
                advice=_advice(method, fits),
            )
    return found


def _advice(method: Method, fits: Sequence[Record]) -> str:
    results = iter(fits)
    said = (
        treatment.cure.advice(Fitted(Path(), next(results).result if treatment.fitted_on else {}))
        for treatment in method.cures
    )
    return " ".join(filter(None, said))


def verdicts(found: Mapping[str, Finding], most_rise: float) -> dict[str, str]:
    """On all questions. The risk of 5% is shared among the methods that ran."""
    base, said = found[BASE], {}
    for name, method in list(found.items())[1:]:
        gain = method.gain(base).among(len(found) - 1)
        unless_better = "worse" if gain.below_zero else "within noise"
        said[name] = (method.harm(base, most_rise) or "helps") if gain.above_zero else unless_better
    return said


def recommend(found: Mapping[str, Finding], most_rise: float) -> tuple[str | None, str]:
    """Choose on one half of the questions, and measure the choice on the other; and say so.

    The best of several gains is too large on the questions that made it the best.
    """
    count = found[BASE].scores.questions
    if count < 2 or not (name := _choose(found, most_rise)):
        if "helps" in verdicts(found, most_rise).values():
            return None, f"{KEEP}: none helps on the half of the questions that chooses. {MORE}."
        return None, f"{KEEP}: on {count} questions, none helps."
    base, chosen = (replace(found[n], questions=CONFIRMING) for n in (BASE, name))
    gain, half = chosen.gain(base), chosen.marks.questions
    evidence = (
        f"chosen on {count - half} questions. On the other {half}, mean accuracy goes from "
        f"{base.mean.value:.1f} to {chosen.mean.value:.1f}, by {gain.value:+.1f} points "
        f"{interval(gain, 1)}"
    )
    if not gain.above_zero:
        return None, f"{KEEP}. {chosen.name} was {evidence}, which shows no gain. {MORE}."
    if harm := found[name].harm(found[BASE], most_rise):
        return None, f"{KEEP}. {chosen.name} was {evidence}, but on all questions it {harm}."
    if len(base.scores.positions) > 1:
        evidence += f", and the worst position from {base.worst:.1f} to {chosen.worst:.1f}"
    change = (chosen.scores.prompt_characters or 1) / (base.scores.prompt_characters or 1) - 1
    shorter = f" Prompts change by {change:+.0%} in length." if abs(change) >= 0.005 else ""
    return (
        name,
        f"{chosen.name} is recommended. It was {evidence}.{shorter} {chosen.advice}".strip(),
    )


def _choose(found: Mapping[str, Finding], most_rise: float) -> str | None:
    """The simplest harmless method with half the best gain, unless it is shown to trail that."""
    half = {name: replace(finding, questions=CHOOSING) for name, finding in found.items()}
    base = half.pop(BASE)
    gains = {n: m.gain(base).value for n, m in half.items() if not m.harm(base, most_rise)}
    if not gains or gains[best := max(gains, key=gains.__getitem__)] <= 0:
        return None
    near = (name for name, gain in gains.items() if gain >= gains[best] / 2)
    return next(name for name in near if not half[best].gain(half[name]).above_zero)

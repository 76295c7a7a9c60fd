"""Finished runs to what is known of each method, and to one recommendation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import expm1
from pathlib import Path
from statistics import median

import numpy as np

from posbias.evaluation.intervals import Estimate, over_questions
from posbias.evaluation.marks import Marks, contrast
from posbias.evaluation.scores import Scores
from posbias.evaluation.shape import NEGLIGIBLE
from posbias.experiments.runs.run import Finished, Record
from posbias.experiments.runs.workers import with_fits
from posbias.experiments.tables.evidence import same_inputs
from posbias.reports.text_tables import interval, signed
from position_bias.methods import BASE, Method

NONE = "No cure is recommended"
MORE = "More questions can decide it, in your data and with --limit"


@dataclass(frozen=True)
class Finding:
    name: str
    scores: Scores
    seconds_to_make: float
    seconds_an_answer: float
    log_perplexities: Sequence[float]
    measure: str = "correct"
    advice: str = ""

    @property
    def marks(self) -> Marks:
        return replace(Marks.of(self.scores, self.measure), ids=None)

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
    finished = [Finished(Path(), fit.result) for fit in fits]
    said = (cure.advice(fitted) for cure, fitted in with_fits(method.cures, finished))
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
    """One of the methods that help, or none; and the reason, in words.

    The best of several gains is flattered by chance, so each interval is widened for their number.
    """
    base = found[BASE]
    count = base.scores.questions
    cures = {name: finding for name, finding in found.items() if name != BASE}
    gains = {name: cure.gain(base).among(len(cures)) for name, cure in cures.items()}
    said = verdicts(found, most_rise)
    helping = {name: cure for name, cure in cures.items() if said[name] == "helps"}
    if not helping:
        noisy = [name for name in cures if said[name] == "within noise"]
        if undecided := [cures[n].name for n in noisy if _may_matter(gains[n])]:
            return None, (
                f"Undecided: {count} questions neither show a gain nor rule out one of "
                f"{NEGLIGIBLE:g} points for {', '.join(undecided)}. {NONE}. {MORE}."
            )
        return None, f"{NONE}, so keep what you have: on {count} questions, none helps."

    name = _simplest(helping, base)
    chosen = cures[name]
    evidence = (
        f"On {count} questions, mean accuracy goes from {base.mean.value:.1f} to "
        f"{chosen.mean.value:.1f}, by {signed(gains[name].value, 1)} points "
        f"{interval(gains[name], 1)}"
    )
    if len(base.scores.positions) > 1:
        evidence += f", and the worst position from {base.worst:.1f} to {chosen.worst:.1f}"
    ratio = (chosen.scores.prompt_characters or 1) / (base.scores.prompt_characters or 1)
    percent = round(100 * (ratio - 1))
    shorter = f" Prompts change by {signed(percent, 0)}% in length." if percent else ""
    return name, f"{chosen.name} is recommended. {evidence}.{shorter} {chosen.advice}".strip()


def _may_matter(gain: Estimate) -> bool:
    return gain.high is None or gain.high >= NEGLIGIBLE


def _simplest(helping: Mapping[str, Finding], base: Finding) -> str:
    """The first with half of the best gain, unless it is shown to trail that."""
    gains = {name: cure.gain(base).value for name, cure in helping.items()}
    best = max(gains, key=gains.__getitem__)
    near = (name for name, gain in gains.items() if gain >= gains[best] / 2)
    return next(name for name in near if not helping[best].gain(helping[name]).above_zero)

"""Finished runs to what is known of each cure, and to one recommendation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import expm1
from statistics import median

import numpy as np

from posbias.experiments.pairing import same_inputs
from posbias.experiments.runs import Record
from posbias.metrics.intervals import Estimate, over_questions, paired_bootstrap, sign_flip_p
from posbias.probe.scores import Scores
from position_bias.cures import BASE, CURES, Cure


@dataclass(frozen=True)
class Finding:
    name: str
    scores: Scores
    seconds_to_make: float
    seconds_an_answer: float
    log_perplexities: Sequence[float]

    @property
    def by_question(self) -> np.ndarray:
        return self.scores.percent().mean(axis=0)

    @property
    def mean(self) -> Estimate:
        return over_questions(self.by_question)

    @property
    def worst(self) -> float:
        return min(estimate.value for estimate in self.scores.curve().values())

    def gain(self, other: "Finding") -> Estimate:
        return paired_bootstrap(self.by_question, other.by_question)

    def perplexity_change(self, base: "Finding") -> Estimate | None:
        """In percent, of the geometric mean over passages."""
        if not self.log_perplexities:
            return None
        logs = paired_bootstrap(self.log_perplexities, base.log_perplexities)
        return logs.mapped(lambda nats: 100 * expm1(nats))


def findings(cures: Mapping[str, Cure], records: Sequence[Record]) -> dict[str, Finding]:
    """Of the cures whose runs are all there, on the base model's weights and questions."""

    def finished(cure: Cure) -> list[Record]:
        return [record for run in cure.runs if (record := run.record_among(records))]

    found, base = {}, finished(cures[BASE])
    for method, cure in cures.items():
        own = finished(cure)
        if len(own) == len(cure.runs) and len(base) == 2 and same_inputs(own, base):
            *making, test, effects = own
            found[method] = Finding(
                name=CURES.get(method, method),
                scores=Scores.model_validate(test.result),
                seconds_to_make=sum(made.provenance.seconds for made in making),
                seconds_an_answer=median(effects.result["seconds"]),
                log_perplexities=effects.result["log_perplexities"],
            )
    return found


def objections(found: Mapping[str, Finding], most_rise: float) -> dict[str, str]:
    """Why each cure is not to be used, or "". The risk of 5% is shared among all that ran."""
    base, reasons = found[BASE], {}
    for method, cure in found.items():
        if method == BASE:
            continue
        differences, change = cure.by_question - base.by_question, cure.perplexity_change(base)
        if sign_flip_p(differences) >= 0.05 / (len(found) - 1):
            reasons[method] = "within noise"
        elif differences.mean() < 0:
            reasons[method] = "worse"
        elif cure.worst < base.worst:
            reasons[method] = "lowers the worst position"
        elif change and change.value > most_rise:
            reasons[method] = f"raises perplexity by over {most_rise:g}%"
        else:
            reasons[method] = ""
    return reasons


def recommend(found: Mapping[str, Finding], most_rise: float) -> tuple[str | None, str]:
    """Of the cures that help, the simplest that is not shown to trail the best; and in words."""
    helping = {m: found[m] for m, reason in objections(found, most_rise).items() if not reason}
    if not helping:
        count = found[BASE].scores.questions
        return None, f"No cure is recommended: on {count} questions, none helps without harm."
    best = max(helping.values(), key=lambda cure: cure.mean.value)
    method, chosen = next(
        (method, cure)
        for method, cure in helping.items()
        if sign_flip_p(best.by_question - cure.by_question) >= 0.05
    )
    words = (
        f"{chosen.name} is recommended. Mean accuracy goes from {found[BASE].mean.value:.1f} to "
        f"{chosen.mean.value:.1f}, and the worst position from {found[BASE].worst:.1f} to "
        f"{chosen.worst:.1f}."
    )
    if chosen is not best:
        words += f" {best.name} scores {best.mean.value:.1f}, which is within noise of that."
    return method, words

"""The paper's claims, for each kind of network and each vocabulary apart, paired by seed.

"Favours the start" is always the first-last gap. "No gap" is a gap below 0.05.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from emergence_theory.experiments.cells import (
    LARGEST_GAP,
    NEGLIGIBLE_GAP,
    gap_and_variance,
    over_sequences,
)
from emergence_theory.masks import center_nodes, make_mask
from emergence_theory.network.setup import LABELS, TOKENS, Answers, Encoding, Setup, Vocabulary
from posbias.evaluation.intervals import Estimate, within
from posbias.experiments.tables.contrasts import bound_of
from posbias.experiments.tables.declarations import Bound, Central, Part, Row, Tables, Values, claim

# Each pair of figures is on Gaussian data, and on the fixed vocabulary.
WITHOUT_RESIDUALS = ("figure4", "figure13")
WITH_RESIDUALS = ("figure5", "figure14")
BY_ANSWERS = tuple(f"figure{number}" for number in (3, 6, 7, 8, 15, 16, 17, 18))
SINKS = tuple(f"figure{number}" for number in (10, 11, 12, 21, 22, 23))

ENCODINGS: dict[Encoding, str] = {
    "none": "no encoding",
    "decay": "decay mask",
    "sinusoidal": "sinusoidal",
    "rope": "RoPE",
}
DATA: dict[Vocabulary, str] = {"gaussian": "Gaussian data", "fixed": "fixed vocabulary"}
ANSWERS: dict[Answers, str] = {
    "ends": "answers at both ends",
    "first": "answers first",
    "middle": "answers in the middle",
    "last": "answers last",
}

_on_gaps = partial(claim, unit="of accuracy (0 to 1)", decimals=3)


class Term(NamedTuple):
    row: Row
    sign: int = 1
    gap: str = "first-last"


def _networks(tables: Tables, names: Sequence[str]) -> dict[Setup, Row]:
    rows = (row for name in names for row in tables.rows(name))
    return {Setup.model_validate(row.runs[0].settings): row for row in rows}


def _twin(networks: Mapping[Setup, Row], setup: Setup, **changes: object) -> Row | None:
    """The network that differs only so. One that trained for longer is none."""
    return networks.get(setup.changed(**changes))


def _sum_of_gaps(subject: str, label: str, *terms: Term, margin: float = 0.0) -> Part:
    """`margin` plus the terms. With a margin, the claim is that a gap is small."""

    def formula(values: Values) -> float:
        return margin + sum(term.sign * values.at(term.row, term.gap, "gap") for term in terms)

    records = [record for term in terms for record in term.row.records]
    part = Part(label, None, subject=subject, formula=formula, records=records)
    by_seed = [{record.seed: record for record in term.row.records} for term in terms]
    seeds = sorted(set.intersection(*map(set, by_seed)))
    if not seeds:
        return part
    measured = [
        [gap_and_variance(own[seed], term.gap) for seed in seeds]
        for term, own in zip(terms, by_seed, strict=True)
    ]
    gaps, variances = np.moveaxis(np.array(measured), -1, 0)  # each [term, seed]
    signs = np.array([term.sign for term in terms])
    effect = over_sequences(records, margin + signs @ gaps, variances.sum(axis=0).mean(), whole=1)
    reach = len(terms) * LARGEST_GAP
    effect = within(effect, margin - reach, margin + reach)
    bound = _bound(terms, gaps.mean(axis=1))
    if margin and bound:  # a network that guesses has no gap, which shows nothing
        effect = Estimate(effect.value)
    return replace(part, effect=effect, bound=bound, one_seed=len(seeds) == 1)


def _bound(terms: Sequence[Term], gaps: np.ndarray) -> Bound:
    """The floor is guessing. The ceiling is two gaps that are both as large as they can be."""
    accuracies = []
    for term in terms:
        by_seed = [record.result["accuracies"][term.gap] for record in term.row.records]
        accuracies += list(100 * np.mean(by_seed, axis=0))
    if bound_of(*accuracies, limits=(100 / LABELS, 100)) == "at floor":
        return "at floor"
    limits = (-LARGEST_GAP, LARGEST_GAP)
    is_saturated = len(terms) > 1 and bound_of(*gaps, limits=limits, near=NEGLIGIBLE_GAP / 2)
    return "at ceiling" if is_saturated else ""


def _leads_over_the_middle(row: Row) -> dict[str, Term]:
    return {"first": Term(row, 1, "first-middle"), "last": Term(row, -1, "middle-last")}


def _by_mask(setup: Setup) -> str:
    mask = "causal" if setup.mask == "causal" else "no mask"
    data = f"{ANSWERS[setup.answers]}, {DATA[setup.vocabulary]}"
    return f"{ENCODINGS[setup.encoding]}, {mask}, {data}"


@_on_gaps(
    "With no encoding, a causal mask favours the start.",
    central=Central(
        "depth 2, no residuals, Gaussian data",
        lambda values: values.at(Row("figure4", "none, depth 2"), "first-last", "gap"),
    ),
)
def _causal_mask_favours_start(tables: Tables) -> Iterator[Part]:
    for setup, row in _networks(tables, WITHOUT_RESIDUALS + WITH_RESIDUALS).items():
        if setup.encoding == "none":
            residuals = "residuals" if setup.residual else "no residuals"
            subject = f"depth {setup.depth}, {residuals}, {DATA[setup.vocabulary]}"
            yield _sum_of_gaps(subject, "first − last", Term(row))


@_on_gaps("A causal mask favours the start wherever the answers lay in training.")
def _whatever_the_data(tables: Tables) -> Iterator[Part]:
    for setup, row in _networks(tables, BY_ANSWERS).items():
        if (setup.encoding, setup.mask) == ("none", "causal"):
            yield _sum_of_gaps(_by_mask(setup), "first − last", Term(row))


@_on_gaps("With no mask and no encoding, there is no gap.")
def _no_mask_no_gap(tables: Tables) -> Iterator[Part]:
    for setup, row in _networks(tables, BY_ANSWERS).items():
        if (setup.encoding, setup.mask) == ("none", "full"):
            for sign, label in ((-1, "0.05 − gap"), (1, "0.05 + gap")):
                yield _sum_of_gaps(_by_mask(setup), label, Term(row, sign), margin=NEGLIGIBLE_GAP)


@_on_gaps("Without residuals, deeper networks favour the start more.")
def _depth_strengthens(tables: Tables) -> Iterator[Part]:
    networks = _networks(tables, WITHOUT_RESIDUALS)
    for setup, deep in networks.items():
        if setup.depth == 6 and (shallow := _twin(networks, setup, depth=2)):
            subject = f"{ENCODINGS[setup.encoding]}, {DATA[setup.vocabulary]}"
            yield _sum_of_gaps(subject, "depth 6 − depth 2", Term(deep), Term(shallow, -1))


def _more_recent(tables: Tables, encoding: Encoding, than: Encoding) -> Iterator[Part]:
    networks = _networks(tables, WITHOUT_RESIDUALS)
    for setup, row in networks.items():
        if setup.encoding == encoding and (other := _twin(networks, setup, encoding=than)):
            subject = f"depth {setup.depth}, {DATA[setup.vocabulary]}"
            label = f"{ENCODINGS[than]} − {ENCODINGS[encoding]}"
            yield _sum_of_gaps(subject, label, Term(other), Term(row, -1))


@_on_gaps("RoPE pulls toward recent tokens.")
def _rope_favours_recent(tables: Tables) -> Iterator[Part]:
    return _more_recent(tables, "rope", than="none")


@_on_gaps("The decay mask pulls toward recent tokens more than RoPE does.")
def _decay_favours_recent_more(tables: Tables) -> Iterator[Part]:
    return _more_recent(tables, "decay", than="rope")


@_on_gaps("With residuals and an encoding, the bias rises with depth and then falls.")
def _depth_is_not_monotonic(tables: Tables) -> Iterator[Part]:
    """With no encoding the paper's gap only falls, and on the fixed vocabulary it only rises."""
    networks = _networks(tables, WITH_RESIDUALS)
    for setup, peak in networks.items():
        if setup.depth != 6 or setup.encoding == "none" or setup.vocabulary != "gaussian":
            continue
        subject = f"{ENCODINGS[setup.encoding]}, {DATA[setup.vocabulary]}"
        for depth in (2, 10):
            label = f"depth 6 − depth {depth}"
            if other := _twin(networks, setup, depth=depth):
                yield _sum_of_gaps(subject, label, Term(peak), Term(other, -1))
            else:
                yield Part(label, None, subject=subject)


@_on_gaps("With an encoding, answers at both ends teach a network to lose the middle.")
def _both_ends_lose_the_middle(tables: Tables) -> Iterator[Part]:
    for setup, row in _networks(tables, BY_ANSWERS).items():
        if setup.encoding != "none" and setup.answers == "ends":
            for end, lead in _leads_over_the_middle(row).items():
                yield _sum_of_gaps(_by_mask(setup), f"{end} − middle", lead)


@_on_gaps("Answers at one place do not teach a network to lose the middle.")
def _one_place_does_not(tables: Tables) -> Iterator[Part]:
    """No end that the answers avoided leads the middle."""
    for setup, row in _networks(tables, BY_ANSWERS).items():
        if setup.encoding == "none" or setup.answers == "ends":
            continue
        for end, lead in _leads_over_the_middle(row).items():
            if end != setup.answers:
                label = f"0.05 − ({end} − middle)"
                against = lead._replace(sign=-lead.sign)
                yield _sum_of_gaps(_by_mask(setup), label, against, margin=NEGLIGIBLE_GAP)


@claim("Attention sinks sit at the center nodes of the mask.")
def _sinks_at_centers(tables: Tables) -> Iterator[Part]:
    for setup, row in _networks(tables, SINKS).items():
        yield _centers_lead(setup, row)


def _centers_lead(setup: Setup, row: Row) -> Part:
    is_center = np.isin(range(TOKENS), center_nodes(make_mask(setup.mask, TOKENS)))
    weights = np.where(is_center, 1 / is_center.sum(), -1 / (~is_center).sum())
    part = Part(
        "center nodes − other tokens",
        None,
        subject=f"{row.name}, {DATA[setup.vocabulary]}",
        formula=lambda values: float(values.by_position(row, "sink_percent") @ weights),
        one_seed=len(row.records) == 1,
        records=row.records,
    )
    if not row.records:
        return part
    sinks = np.array([record.result["sinks"]["by_sequence"] for record in row.records])
    # The tokens of one sequence are not independent, so their deviations are added.
    variance = np.mean((np.sqrt(sinks * (100 - sinks)) @ np.abs(weights)) ** 2)
    effect = within(over_sequences(row.records, sinks @ weights, variance, whole=100), -100, 100)
    bound = bound_of(sinks[:, is_center].mean(), sinks[:, ~is_center].mean())
    return replace(part, effect=effect, bound=bound)


CLAIMS = (
    _causal_mask_favours_start,
    _whatever_the_data,
    _no_mask_no_gap,
    _depth_strengthens,
    _rope_favours_recent,
    _decay_favours_recent_more,
    _depth_is_not_monotonic,
    _both_ends_lose_the_middle,
    _one_place_does_not,
    _sinks_at_centers,
)

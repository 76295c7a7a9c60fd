"""The paper's claims, in exact match or in the logarithm of a perplexity, for each model and data
set apart.

On film articles a small model seldom matches an answer exactly, so an exam that measures binding is
judged by that. The measure is ours, and the subject of each such verdict says so.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf, log
from pathlib import PurePath

from posbias.evaluation.intervals import within
from posbias.evaluation.marks import contrast, gap
from posbias.experiments.tables.contrasts import Contrasts, difference, mean_difference
from posbias.experiments.tables.declarations import Central, Claim, Part, Row, Tables, Values, claim
from posbias.models.interface import Source
from where_is_answer.data.films import FEWEST_SENTENCES
from where_is_answer.experiments.cells import (
    at,
    by_position,
    first_and_later,
    log_perplexity,
    positions_of,
    swap_of,
)
from where_is_answer.experiments.tables import ON_FILMS
from where_is_answer.recall import POOLED_FROM, position_name
from where_is_answer.settings import RecallTest

MEMORISED = 1.1  # a perplexity below this is near 1
# No number of questions can show that an effect is exactly nil. So the swap on films asks for a
# loss of this much binding, in nats, and fails if it rules that out. A trial on other films gave AR
# 4.6 in all, and D-AR 2.3 more. This was fixed before any test film was run.
LEAST_LOSS = 1.0
ALL_THREE = "D-AR + Shuffle + Attn Drop"
MAIN = ("table1", "table1" + ON_FILMS)
COMBINED = ("tableF", "tableF" + ON_FILMS)
LATER = slice(1, None)

RECALL = Contrasts("exact_match", by_position, is_trained=lambda record: True)
SURPRISE = replace(RECALL, read=log_perplexity("first_sentences"))

_in_nats = partial(claim, unit="nats", decimals=2)


def _has_binding(row: Row) -> bool:
    return RecallTest.model_validate(row.runs[0].settings).binding


def _binding_lead(subject: str, label: str, ours: Row, rival: Row, position: int = 0) -> Part:
    """At one position, or with 0 over all."""
    contrasts = replace(RECALL, read=at(position, "binding"))
    part = contrasts.lead(f"{subject}, by our measure of binding", label, ours, rival, None)
    return replace(part, unit="nats")


def _leads(tables: Tables, names: tuple[str, ...], ours: str, rival: str) -> Iterator[Part]:
    for subject, rows in tables.subjects(*names, having=[ours, rival]).items():
        lead = _binding_lead if _has_binding(rows[ours]) else RECALL.mean_lead
        yield lead(subject, f"{ours} − {rival}", rows[ours], rows[rival])


def _lead(text: str, names: tuple[str, ...], ours: str, rival: str) -> Claim:
    return claim(text)(lambda tables: _leads(tables, names, ours, rival))


def _first_over_later(subject: str, row: Row) -> Part:
    return RECALL.gap(subject, "first sentence − later ones", row, [0], LATER)


def _ends_of_the_sweep(row: Row) -> list[tuple[str, Row]]:
    """The columns with no swap and with the largest k; none if the row lacks either."""
    swaps = {RecallTest.model_validate(run.settings).lesson.swap for run in row.runs}
    if 1 not in swaps or len(swaps) == 1:
        return []
    ends = {k: [record for record in row.records if swap_of(record) == k] for k in (1, max(swaps))}
    return [(f"k={k}", replace(row, records=records)) for k, records in ends.items()]


@claim(
    "D-AR lifts recall.",
    central=Central(
        "Llama-2 7B on wiki2023",
        mean_difference(Row("table1", "D-AR"), Row("table1", "AR"), "exact_match"),
    ),
)
def _denoising_lifts(tables: Tables) -> Iterator[Part]:
    return _leads(tables, (*MAIN, "table2"), "D-AR", "AR")


@claim("D-AR helps at every position.")
def _denoising_helps_everywhere(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects(*MAIN, "table2", having=["D-AR", "AR"]).items():
        records = rows["AR"].records
        # Before a run, the positions are those of the paper's tables.
        for position in positions_of(records) if records else range(1, POOLED_FROM + 1):
            yield _gain_at(subject, position, rows["D-AR"], rows["AR"])


def _gain_at(subject: str, position: int, ours: Row, plain: Row) -> Part:
    label = f"D-AR − AR at position {position}"
    if _has_binding(ours):
        return _binding_lead(subject, label, ours, plain, position)
    formula = difference(ours, plain, f"pos {position_name(position, POOLED_FROM)}", "exact_match")
    return replace(RECALL, read=at(position)).lead(subject, label, ours, plain, formula)


@claim("After plain fine-tuning, later facts are recalled worse.")
def _later_is_worse(tables: Tables) -> Iterator[Part]:
    """A film's first sentence holds other kinds of fact than the rest, so only a swap tells."""
    for subject, rows in tables.subjects(*MAIN, having=["AR"]).items():
        if not _has_binding(rows["AR"]):
            yield _first_over_later(subject, rows["AR"])
    for subject, rows in tables.subjects("swap_films", having=["AR"]).items():
        yield _loss_by_swap(subject, rows["AR"])


def _loss_by_swap(subject: str, row: Row) -> Part:
    subject += f", by over {LEAST_LOSS:g} nat of our measure of binding"
    label = f"the same facts trained first − fourth, less {LEAST_LOSS:g} nat"
    part = replace(RECALL.part(subject, label, None, row), unit="nats")
    both = first_and_later(row.records, "binding", [1, FEWEST_SENTENCES])
    if not both:
        return part
    return replace(part, effect=contrast(both[0], both[1]).mapped(lambda nats: nats - LEAST_LOSS))


@_in_nats("Plain fine-tuning memorises the documents.")
def _memorises(tables: Tables) -> Iterator[Part]:
    label = f"ln {MEMORISED} − ln perplexity of the documents"
    for subject, rows in tables.subjects(*MAIN, having=["AR"]).items():
        part = RECALL.part(subject, label, None, rows["AR"])
        if records := rows["AR"].records:
            below = log_perplexity("documents")(records).estimate(lambda logs: -logs[0])
            below = within(below, -inf, 0).mapped(lambda nats: nats + log(MEMORISED))
            part = replace(part, effect=below)
        yield part


def _rise(values: Values, row: Row) -> float:
    (first, _), (last, _) = _ends_of_the_sweep(row)
    return log(values.at(row, last, "perplexity") / values.at(row, first, "perplexity"))


@_in_nats("A sentence that was trained late has a higher perplexity on its own.")
def _late_sentences_surprise(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects("figure6a", "figure6a" + ON_FILMS, having=["AR"]).items():
        if ends := _ends_of_the_sweep(rows["AR"]):
            (_, first), (_, last) = ends
            label = "ln perplexity, trained last − first"
            yield SURPRISE.lead(subject, label, last, first, partial(_rise, row=rows["AR"]))


@_in_nats("D-AR flattens that rise in perplexity.")
def _denoising_flattens(tables: Tables) -> Iterator[Part]:
    names = "figure6a", "figure6a" + ON_FILMS
    for subject, rows in tables.subjects(*names, having=["AR", "D-AR"]).items():
        if _ends_of_the_sweep(rows["AR"]):
            yield _smaller_rise(subject, rows["AR"], rows["D-AR"])


def _smaller_rise(subject: str, plain: Row, ours: Row) -> Part:
    def formula(values: Values) -> float:
        return _rise(values, plain) - _rise(values, ours)

    sides = [own for row in (plain, ours) for _, own in _ends_of_the_sweep(row)]
    part = SURPRISE.part(subject, "rise under AR − under D-AR", formula, *sides)
    if not (marks := SURPRISE.marks(*sides)):
        return part
    plain_first, plain_last, our_first, our_last = marks
    return replace(part, effect=((plain_last - plain_first) - (our_last - our_first)).estimate())


@claim("Twice the steps leave the bias.")
def _more_steps_leave_it(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects("figure6c", having=["AR"]).items():
        if _ends_of_the_sweep(rows["AR"]):
            yield _first_over_last(subject, rows["AR"])


def _first_over_last(subject: str, row: Row) -> Part:
    (first_column, first), (last_column, last) = _ends_of_the_sweep(row)

    def formula(values: Values) -> float:
        recall = partial(values.at, row, metric="exact_match")
        return recall(first_column) - recall(last_column)

    return replace(RECALL, read=at(1)).lead(subject, "trained first − last", first, last, formula)


@claim("Larger and other models keep the bias.")
def _other_models_keep_it(tables: Tables) -> Iterator[Part]:
    """Table 2 starts with the model of Table 1."""
    for subject, rows in list(tables.subjects("table2", having=["AR"]).items())[1:]:
        yield _first_over_later(subject, rows["AR"])


@claim("The bias is weaker in Mistral and Zephyr than in Llama.")
def _families_differ(tables: Tables) -> Iterator[Part]:
    plain = {name: rows["AR"] for name, rows in tables.subjects("figureF", having=["AR"]).items()}
    llamas = [name for name, row in plain.items() if _is_of(row, "llama")]
    others = [name for name, row in plain.items() if _is_of(row, "mistral", "zephyr")]
    for other, llama in product(others, llamas):
        yield _weaker_bias(other, f"first − later: {llama} less this", plain[llama], plain[other])


def _is_of(row: Row, *families: str) -> bool:
    start = RecallTest.model_validate(row.runs[0].settings).lesson.start
    name = PurePath(start.model).name.lower() if isinstance(start, Source) else ""
    return any(family in name for family in families)


def _weaker_bias(subject: str, label: str, stronger: Row, weaker: Row) -> Part:
    bias = gap([0], LATER)

    def formula(values: Values) -> float:
        recall = partial(values.by_position, metric="exact_match")
        return float(bias(recall(stronger) - recall(weaker)))

    return RECALL.lead(subject, label, stronger, weaker, formula, bias)


CLAIMS = (
    _denoising_lifts,
    _denoising_helps_everywhere,
    _lead("D-AR beats Shuffle.", MAIN, "D-AR", "Shuffle"),
    _lead("D-AR beats Attn Drop.", MAIN, "D-AR", "Attn Drop"),
    _later_is_worse,
    _memorises,
    _late_sentences_surprise,
    _denoising_flattens,
    _lead("The three recipes together beat D-AR alone.", COMBINED, ALL_THREE, "D-AR"),
    _more_steps_leave_it,
    _other_models_keep_it,
    _families_differ,
)

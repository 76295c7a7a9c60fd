"""The five claims as contrasts in exact match, or in the logarithm of a perplexity.

On film articles a small model seldom matches an answer exactly, so there the recipes are also
compared by the right answer's likelihood.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import log
from operator import sub

from posbias.experiments.declarations import Evidence, Part, Tables, claim
from posbias.experiments.evidence import Read, Records, matched, subjects
from posbias.metrics.intervals import Estimate
from posbias.metrics.marks import Marks, Reading, gap, mean
from where_is_answer.experiments.cells import at, average, by_position, log_perplexity
from where_is_answer.experiments.tables import ON_FILMS
from where_is_answer.settings import RecallTest, Scratch

MEMORISED = 1.1  # a perplexity below this is near 1
ALL_THREE = "D-AR + Shuffle + Attn Drop"
FIRST_OVER_LATER = gap([0], slice(1, None))
FILMS = "on films, "  # begins a subject's label


def _subjects(tables: Tables, table: str, recipe: str = "AR") -> Mapping[str, Evidence]:
    on_films = subjects(tables.get(table + ON_FILMS, {}), recipe)
    labelled = {FILMS + subject: rows for subject, rows in on_films.items()}
    return {**subjects(tables.get(table, {}), recipe), **labelled} or {"": {}}


def _effect(
    combine: Callable[..., Marks],
    *sides: Records,
    read: Read = by_position,
    reading: Reading = mean,
) -> Estimate | None:
    """One seed from scratch gets no interval: the seed matters more than the questions do."""
    if not (found := matched(*sides, read=read)):
        return None
    estimate, start = (
        combine(*found).estimate(reading),
        RecallTest(**sides[0][0].settings).lesson.start,
    )
    is_one_toss = isinstance(start, Scratch) and len(found[0].seeds) == 1
    return Estimate(estimate.value) if is_one_toss else estimate


_lead = partial(_effect, sub)
_level = partial(_effect, lambda marks: marks)


def _by_likelihood(label: str, first: Records, second: Records) -> Part:
    effect = _lead(first, second, read=average("log_likelihood"))
    return Part(f"{label} in log-likelihood", effect, unit="nats")


def _ends_of_the_sweep(records: Records) -> tuple[Records, Records]:
    """With no swap, and with the largest k."""
    swaps = [record.settings["lesson"]["swap"] for record in records]
    pairs = list(zip(records, swaps, strict=True))
    return [r for r, k in pairs if k == 1], [r for r, k in pairs if k == max(swaps) > 1]


@claim(
    "Plain fine-tuning memorises documents, yet recalls their later facts worse.",
    "table1",
    "table1_films",
    decimals=2,
)
def _later_is_worse(tables: Tables) -> Iterator[Part]:
    for subject, rows in _subjects(tables, "table1").items():
        plain = rows.get("AR", ())
        yield Part(f"{subject}first sentence − later ones", _level(plain, reading=FIRST_OVER_LATER))
        below = _level(plain, read=log_perplexity("documents"), reading=lambda logs: -logs[0])
        below = below and below.mapped(lambda value: value + log(MEMORISED))
        yield Part(f"{subject}ln {MEMORISED} − ln perplexity of the documents", below, unit="nats")


@claim(
    "D-AR helps at all positions, and beats Shuffle and Attn Drop on average.",
    "table1",
    "table1_films",
)
def _denoising_helps(tables: Tables) -> Iterator[Part]:
    for subject, rows in _subjects(tables, "table1").items():
        ours = rows.get("D-AR", ())
        for position in by_position(ours).positions if ours else [1]:
            effect = _lead(ours, rows.get("AR", ()), read=at(position))
            yield Part(f"{subject}D-AR − AR at position {position}", effect)
        for rival in ("Shuffle", "Attn Drop"):
            yield Part(f"{subject}D-AR − {rival} on average", _lead(ours, rows.get(rival, ())))
        for rival in ("AR", "Shuffle") if subject.startswith(FILMS) else ():
            yield _by_likelihood(f"{subject}D-AR − {rival}", ours, rows.get(rival, ()))


@claim(
    "Late sentences have higher perplexity on their own, less so after D-AR.",
    "figure6a",
    "figure6a_films",
    unit="nats",
    decimals=2,
)
def _late_sentences_surprise(tables: Tables) -> Iterator[Part]:
    read = log_perplexity("first_sentences")
    for subject, rows in _subjects(tables, "figure6a").items():
        first, last = _ends_of_the_sweep(rows.get("AR", ()))
        yield Part(
            f"{subject}AR: ln perplexity, trained last − first", _lead(last, first, read=read)
        )
        sides = first, last, *_ends_of_the_sweep(rows.get("D-AR", ()))
        effect = _effect(lambda a, b, c, d: (b - a) - (d - c), *sides, read=read)
        yield Part(f"{subject}rise in ln perplexity under AR − under D-AR", effect)


@claim(
    "The recipes combine well, while more steps or parameters leave the bias.",
    "tableF",
    "tableF_films",
    "figure6c",
    "table2",
)
def _adds_up_and_stays(tables: Tables) -> Iterator[Part]:
    for subject, rows in _subjects(tables, "tableF", ALL_THREE).items():
        label = f"{subject}all three recipes − D-AR"
        sides = rows.get(ALL_THREE, ()), rows.get("D-AR", ())
        yield Part(f"{label} on average", _lead(*sides))
        if subject.startswith(FILMS):
            yield _by_likelihood(label, *sides)
    for subject, rows in _subjects(tables, "figure6c").items():
        effect = _lead(*_ends_of_the_sweep(rows.get("AR", ())), read=at(1))
        yield Part(f"{subject}twice the steps: trained first − last", effect)
    for subject, rows in list(_subjects(tables, "table2").items())[1:] or [
        ("a larger model, ", {})
    ]:
        effect = _level(rows.get("AR", ()), reading=FIRST_OVER_LATER)
        yield Part(f"{subject}first sentence − later ones", effect)


@claim("The bias is weaker in Mistral and Zephyr than in Llama.", "figureF")
def _families_differ(tables: Tables) -> Iterator[Part]:
    plain = {subject: rows.get("AR", ()) for subject, rows in _subjects(tables, "figureF").items()}
    for llama in (subject for subject in plain if subject.startswith("Llama-")):
        for other in (subject for subject in plain if subject.startswith(("Mistral", "Zephyr"))):
            effect = _lead(plain[llama], plain[other], reading=FIRST_OVER_LATER)
            yield Part(f"first − later on SynthLang: {llama[:-2]} − {other[:-2]}", effect)


CLAIMS = (
    _later_is_worse,
    _denoising_helps,
    _late_sentences_surprise,
    _adds_up_and_stays,
    _families_differ,
)

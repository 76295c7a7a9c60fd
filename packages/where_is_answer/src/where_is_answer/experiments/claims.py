"""The five claims as contrasts in exact match, or in the logarithm of a perplexity."""

from collections.abc import Iterator
from math import log

from posbias.experiments.declarations import Claim, Evidence, Part, Tables
from posbias.metrics.intervals import Estimate
from where_is_answer.experiments.evidence import (
    Reading,
    Records,
    at,
    average,
    contrast,
    first_over_later,
    groups,
    log_perplexity,
)

MEMORISED = 1.1  # a perplexity below this is near 1
ALL_THREE = "D-AR + Shuffle + Attn Drop"


def _subjects(tables: Tables, table: str, recipe: str = "AR") -> Iterator[tuple[str, Evidence]]:
    """What stands before each subject's recipes, and its rows by recipe."""
    rows = tables.get(table, {})
    starts = [row.removesuffix(recipe) for row in rows if f" {row}".endswith(f" {recipe}")]
    for start in starts or [""]:
        yield (
            start,
            {row.removeprefix(start): r for row, r in rows.items() if row.startswith(start)},
        )


def _lead(first: Records, second: Records, read: Reading) -> Estimate | None:
    return contrast((1, first, read), (-1, second, read))


def _ends_of_the_sweep(records: Records) -> tuple[Records, Records]:
    """With no swap, and with the largest k."""
    swaps = [record.settings["lesson"]["swap"] for record in records]
    pairs = list(zip(records, swaps, strict=True))
    return [r for r, k in pairs if k == 1], [r for r, k in pairs if k == max(swaps) > 1]


def _later_is_worse(tables: Tables) -> Iterator[Part]:
    for subject, rows in _subjects(tables, "table1"):
        plain = rows.get("AR", ())
        yield Part(f"{subject}first sentence − later ones", contrast((1, plain, first_over_later)))
        below = contrast((-1, plain, log_perplexity("documents")))
        below = below and below.mapped(lambda value: value + log(MEMORISED))
        yield Part(f"{subject}ln {MEMORISED} − ln perplexity of the documents", below)


def _denoising_helps(tables: Tables) -> Iterator[Part]:
    for subject, rows in _subjects(tables, "table1"):
        ours = rows.get("D-AR", ())
        for position in groups(ours[0]) if ours else [1]:
            effect = _lead(ours, rows.get("AR", ()), at(position))
            yield Part(f"{subject}D-AR − AR at position {position}", effect)
        for rival in ("Shuffle", "Attn Drop"):
            effect = _lead(ours, rows.get(rival, ()), average())
            yield Part(f"{subject}D-AR − {rival} on average", effect)


def _late_sentences_surprise(tables: Tables) -> Iterator[Part]:
    read = log_perplexity("first_sentences")
    for subject, rows in _subjects(tables, "figure6a"):
        (first, last), (ours_first, ours_last) = (
            _ends_of_the_sweep(rows.get(recipe, ())) for recipe in ("AR", "D-AR")
        )
        yield Part(f"{subject}AR: ln perplexity, trained last − first", _lead(last, first, read))
        sides = (1, last), (-1, first), (-1, ours_last), (1, ours_first)
        effect = contrast(*((sign, records, read) for sign, records in sides))
        yield Part(f"{subject}that rise under AR − under D-AR", effect)


def _adds_up_and_stays(tables: Tables) -> Iterator[Part]:
    for subject, rows in _subjects(tables, "tableF", ALL_THREE):
        effect = _lead(rows.get(ALL_THREE, ()), rows.get("D-AR", ()), average())
        yield Part(f"{subject}all three recipes − D-AR on average", effect)
    for subject, rows in _subjects(tables, "figure6c"):
        effect = _lead(*_ends_of_the_sweep(rows.get("AR", ())), at(1))
        yield Part(f"{subject}twice the steps: trained first − last", effect)
    for subject, rows in list(_subjects(tables, "table2"))[1:] or [("a larger model, ", {})]:
        effect = contrast((1, rows.get("AR", ()), first_over_later))
        yield Part(f"{subject}first sentence − later ones", effect)


def _families_differ(tables: Tables) -> Iterator[Part]:
    plain = {subject: rows.get("AR", ()) for subject, rows in _subjects(tables, "figureF")}
    for llama in (subject for subject in plain if subject.startswith("Llama-")):
        for other in (subject for subject in plain if subject.startswith(("Mistral", "Zephyr"))):
            effect = _lead(plain[llama], plain[other], first_over_later)
            yield Part(f"first − later on SynthLang: {llama[:-2]} − {other[:-2]}", effect)


CLAIMS = (
    Claim(
        "Plain fine-tuning memorises documents, yet recalls their later facts worse.",
        _later_is_worse,
        2,
    ),
    Claim(
        "D-AR helps at all positions, and beats Shuffle and Attn Drop on average.", _denoising_helps
    ),
    Claim(
        "Late sentences have higher perplexity on their own, less so after D-AR.",
        _late_sentences_surprise,
        2,
    ),
    Claim(
        "The recipes combine well, while more steps or parameters leave the bias.",
        _adds_up_and_stays,
    ),
    Claim("The bias is weaker in Mistral and Zephyr than in Llama.", _families_differ),
)

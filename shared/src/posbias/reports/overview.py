"""A scale as a whole: its cells, claims, agreement and gains, `summary.txt` and `report.html`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from posbias.experiments.tables.agreement import agreements, gains
from posbias.experiments.tables.comparison import AssessedClaim, Comparison
from posbias.experiments.tables.scales import Scale
from posbias.experiments.tables.verdicts import CELL_VERDICTS, TESTED
from posbias.files import write_json, write_text
from posbias.reports.agreement_text import agreement_csv, agreement_words
from posbias.reports.outputs import cells_csv
from posbias.reports.pages import write_page
from posbias.reports.sections import agreement_image, section
from posbias.reports.text_tables import counts_in_words, interval, signed, to_csv

FORMAT = 2  # of all these files. Version 1 numbered the claims otherwise, and had fewer columns
CLAIM_COLUMNS = (
    *("package", "claim", "effect", "low", "high", "verdict"),
    *("subject", "paper_effect", "note", "text"),
)
GAIN_COLUMNS = (
    *("package", "table", "row", "base", "column", "metric"),
    *("gain", "paper_gain", "comparable"),
)
AGAINST_PAPERS_ONLY = ("claims.csv", "gains.csv", "provenance.json", "published.csv")


MOST_TESTS_SHOWN = 2


def write_overview(
    folder: Path,
    scale: Scale,
    comparisons: Sequence[Comparison],
    source: str | None = None,
    links_figures: bool = False,
) -> str:
    """Returns the summary's text. `source` is the file that gave the values, if no runs did.

    The page holds its figures, so that it can be sent alone. A published one `links_figures`.
    """
    by_package = {c.study.package: c.cells for c in comparisons}
    write_text(folder / "cells.csv", cells_csv(by_package))
    write_text(folder / "claims.csv", to_csv(CLAIM_COLUMNS, _claim_rows(comparisons)))
    write_text(folder / "agreement.csv", agreement_csv(by_package))
    write_text(folder / "gains.csv", to_csv(GAIN_COLUMNS, _gain_rows(comparisons)))
    origins = {c.study.package: _origins(c) for c in comparisons}
    write_json(folder / "provenance.json", {"format": FORMAT, "scale": scale.name, "runs": origins})
    papers = [comparison for comparison in comparisons if comparison.is_paper]
    ours = [comparison for comparison in comparisons if not comparison.is_paper]
    central = central_lines(papers)
    linked = folder if links_figures else None
    write_page(
        folder / "report.html",
        "overview.html",
        scale=scale,
        source=source,
        papers=papers,
        ours=ours,
        central=central,
        sections={
            c.study.package: [section(c, own, linked) for own in c.shown] for c in comparisons
        },
        agreements={package: agreements(own) for package, own in by_package.items()},
        scatters={package: agreement_image(own) for package, own in by_package.items()},
        origins=origins,
    )
    title = f"{source} against the papers" if source else f"Scale {scale.name}: {scale.description}"
    lines = [title]
    for heading, listed in (("The papers", papers), ("Our own experiments", ours)):
        if listed:
            lines += ["", heading, *(line for one in listed for line in _summary(one))]
    summary = "\n".join([*lines, "", *central]).rstrip() + "\n"
    write_text(folder / "summary.txt", summary)
    return summary


def _claim_rows(comparisons: Sequence[Comparison]) -> Iterator[dict[str, object]]:
    for comparison in comparisons:
        for assessed in comparison.claims:
            effect = assessed.effect or (None, None, None)
            notes = ["one seed"] if assessed.effect and assessed.one_seed else []
            if assessed.floor_note:
                notes.append(assessed.floor_note)
            if assessed.paper_effect is not None and not comparison.follows_protocol(assessed):
                notes.append("not the paper's protocol")
            about = assessed.subject, assessed.paper_effect, "; ".join(notes), assessed.claim.text
            row = comparison.study.package, assessed.number, *effect, assessed.verdict, *about
            yield dict(zip(CLAIM_COLUMNS, row, strict=True))


def _gain_rows(comparisons: Sequence[Comparison]) -> Iterator[dict[str, object]]:
    for comparison in comparisons:
        for table in comparison.plan.tables:
            for gain in gains(table, comparison.cells):
                place = comparison.study.package, table.name, gain.row, gain.base, gain.column
                row = *place, gain.metric, gain.ours, gain.theirs, int(gain.is_comparable)
                yield dict(zip(GAIN_COLUMNS, row, strict=True))


def _origins(comparison: Comparison) -> list[dict[str, object]]:
    """The runs, grouped by commit and machine."""
    groups = defaultdict(list)
    for record in sorted(comparison.records, key=lambda record: record.provenance.finished):
        groups[record.provenance.model_dump_json(exclude={"finished", "seconds"})].append(record)
    return [
        {
            **json.loads(origin),
            "runs": len(records),
            "seconds": sum(round(record.provenance.seconds) for record in records),
            "seeds": sorted({record.seed for record in records}),
            "finished": records[-1].provenance.finished,
        }
        for origin, records in groups.items()
    ]


def _summary(comparison: Comparison) -> Iterator[str]:
    scope = comparison.plan.scope if comparison.has_results else "not run"
    runs = f" ({comparison.runs_done})" if comparison.records else ""
    yield f"{comparison.study.package}: {scope}{runs}"
    if tests := Counter(assessed.verdict for assessed in comparison.tested):
        numbers = {assessed.number for assessed in comparison.tested}
        claims = f"{len(numbers)} of {len(comparison.study.claims)} claims"
        counts = counts_in_words(tests, reversed(TESTED))
        yield f"  {claims} tested, by model and data set: {counts}"
    if values := comparison.coverage:
        yield f"  the paper's {values.total():,} values: {counts_in_words(values, CELL_VERDICTS)}"
    for found in agreements(comparison.cells):
        yield f"  {agreement_words(found)}"


def central_lines(comparisons: Sequence[Comparison]) -> list[str]:
    """Each paper's central claim, in the few lines that end a summary."""
    lines = [line for comparison in comparisons for line in _of_paper(comparison)]
    return ["The papers' central claims, with 95% intervals", *lines] if lines else []


def _of_paper(comparison: Comparison) -> Iterator[str]:
    if not (central := comparison.central):
        return
    claim, subject, leading_effect = central
    own = [assessed for assessed in comparison.claims if assessed.claim is claim]
    tested = [assessed for assessed in own if assessed.effect]
    paper = f"{signed(leading_effect, claim.decimals)} {claim.unit}, {subject}"
    yield ""
    yield f"{comparison.study.package}: {claim.text}"
    for assessed in tested[:MOST_TESTS_SHOWN]:
        yield f"  ours     {_effect_words(assessed)}, {assessed.subject}"
        if assessed.paper_effect is not None and comparison.follows_protocol(assessed):
            effect = signed(assessed.paper_effect, claim.decimals)
            yield f"  paper    {effect} {claim.unit}, by the same protocol"
        else:
            if assessed.paper_effect is not None:  # its rows bear the paper's names
                ran_on = "; ".join(comparison.ran_on(assessed))
                yield f"           not the paper's protocol: {ran_on}"
            yield f"  paper    {paper}"
        yield f"  verdict  {assessed.verdict}{' (one seed)' if assessed.one_seed else ''}"
        if assessed.floor_note:
            yield f"           {assessed.floor_note}"
    if further := Counter(assessed.verdict for assessed in tested[MOST_TESTS_SHOWN:]):
        yield f"  on further models or data sets: {counts_in_words(further)}"
    if not tested:
        is_unassessed = any(assessed.verdict == "not judged" for assessed in own)
        yield f"  paper    {paper}"
        yield f"  verdict  {'not judged' if is_unassessed else 'not run'}"


def _effect_words(assessed: AssessedClaim) -> str:
    if not (assessed.weakest and assessed.effect):
        return ""
    places = assessed.claim.decimals
    unit = assessed.weakest.unit or assessed.claim.unit
    value = signed(assessed.effect.value, places)
    return f"{value} {unit} {interval(assessed.effect, places)}".strip()

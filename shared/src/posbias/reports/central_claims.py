"""Each paper's central claim, in the few lines that end a summary."""

from collections import Counter
from collections.abc import Iterator, Sequence

from posbias.experiments.tables.comparison import AssessedClaim, Comparison
from posbias.reports.cell_text import interval, signed
from posbias.reports.text_tables import counts_in_words

MOST_TESTS_SHOWN = 2


def central_lines(comparisons: Sequence[Comparison]) -> list[str]:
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

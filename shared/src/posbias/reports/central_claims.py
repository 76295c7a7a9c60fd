"""Each paper's central claim, in the few lines that end a summary."""

from collections import Counter
from collections.abc import Iterator, Sequence

from posbias.experiments.tables.comparison import Comparison, JudgedClaim
from posbias.reports.agreement_text import signed
from posbias.reports.cell_text import interval

MOST_TESTS_SHOWN = 2


def central_lines(comparisons: Sequence[Comparison]) -> list[str]:
    lines = [line for comparison in comparisons for line in _of_paper(comparison)]
    return ["The papers' central claims, with 95% intervals", *lines] if lines else []


def _of_paper(comparison: Comparison) -> Iterator[str]:
    if not (central := comparison.central):
        return
    claim, subject, leading_effect = central
    own = [judged for judged in comparison.claims if judged.claim is claim]
    tested = [judged for judged in own if judged.effect]
    paper = f"{signed(leading_effect, claim.decimals)} {claim.unit}, {subject}"
    yield ""
    yield f"{comparison.paper.package}: {claim.text}"
    for judged in tested[:MOST_TESTS_SHOWN]:
        yield f"  ours     {effect_words(judged)}, {judged.subject}"
        if judged.paper_effect is not None and comparison.follows_protocol(judged):
            effect = signed(judged.paper_effect, claim.decimals)
            yield f"  paper    {effect} {claim.unit}, by the same protocol"
        else:
            if judged.paper_effect is not None:  # its rows bear the paper's names
                yield f"           not the paper's protocol: {'; '.join(comparison.ran_on(judged))}"
            yield f"  paper    {paper}"
        yield f"  verdict  {judged.verdict}{' (one seed)' if judged.one_seed else ''}"
    if further := Counter(judged.verdict for judged in tested[MOST_TESTS_SHOWN:]):
        counts = ", ".join(f"{verdict} {count}" for verdict, count in further.items())
        yield f"  on further models or data sets: {counts}"
    if not tested:
        is_unjudged = any(judged.verdict == "not judged" for judged in own)
        yield f"  paper    {paper}"
        yield f"  verdict  {'not judged' if is_unjudged else 'not run'}"


def effect_words(judged: JudgedClaim) -> str:
    if not (judged.weakest and judged.effect):
        return ""
    places = judged.claim.decimals
    unit = judged.weakest.unit or judged.claim.unit
    return f"{signed(judged.effect.value, places)} {unit} {interval(judged.effect, places)}".strip()

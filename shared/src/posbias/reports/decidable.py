"""How many of the papers' values the chosen runs can decide, and what would decide the rest."""

from collections.abc import Iterator, Mapping, Sequence

from posbias.experiments.tables.declarations import Paper, Plan
from posbias.experiments.tables.foresight import Foreseen, foresee
from posbias.experiments.tables.reference import read_reference


def decidable(papers: Mapping[str, Paper], chosen: Mapping[str, Plan]) -> str:
    by_table = {}
    for package in (name for name in chosen if name in papers):
        reference = read_reference(papers[package].reference)
        for table in chosen[package].tables:
            if values := list(foresee(table, reference)):
                by_table[f"{package} {table.name}"] = values
    every = [value for values in by_table.values() for value in values]
    if not any(value.is_comparable for value in every):
        return (
            "These runs can decide none of the papers' values, since none gives one by its "
            "paper's protocol. The scales headline and paper do."
        )
    lines = [
        f"These runs give {len(every):,} of the papers' values, and can decide {_decided(every):,}."
    ]
    for name, values in by_table.items():
        if rest := "; ".join(_the_rest(values)):
            lines.append(f"- {name}: {_decided(values)} of {len(values)}; {rest}")
    return "\n".join(lines)


def _decided(values: Sequence[Foreseen]) -> int:
    return sum(value.outlook.can_be_decided for value in values if value.outlook)


def _the_rest(values: Sequence[Foreseen]) -> Iterator[str]:
    """Seeds come first, since `--seeds` gives them."""
    undecided = [v.outlook for v in values if v.outlook and not v.outlook.can_be_decided]
    if seeds := [found.seeds for found in undecided if found.seeds]:
        listed = ",".join(map(str, range(max(seeds))))
        yield f"{max(seeds)} seeds (--seeds {listed}) would decide {len(seeds)} more"
    undecided = [found for found in undecided if not found.seeds]
    if questions := [found.questions for found in undecided if found.questions]:
        yield f"{max(questions):,} questions for each value would decide {len(questions)} more"
    undecided = [found for found in undecided if not found.questions]
    counts = {
        "more seeds and questions together would decide {}": sum(bool(o.remedy) for o in undecided),
        "the paper's own sample is too small for {}": sum(not o.remedy for o in undecided),
        "only a run shows the spread of {}": sum(v.is_comparable and not v.outlook for v in values),
        "not comparable, by another protocol: {}": sum(not v.is_comparable for v in values),
    }
    yield from (text.format(count) for text, count in counts.items() if count)

"""`results/published/report.html`: for each paper, the best evidence at any scale.

The best evidence is that nearest to the paper's own protocol. No verdict has a say in the choice.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf
from pathlib import Path
from typing import NamedTuple

from posbias.experiments.tables.agreement import Agreement, agreements, agreements_by_table
from posbias.experiments.tables.comparison import AssessedCell, AssessedClaim, Comparison
from posbias.experiments.tables.declarations import Claim, Paper, Study, Table
from posbias.experiments.tables.evidence import task_of
from posbias.experiments.tables.scales import Scale
from posbias.experiments.tables.verdicts import CELL_VERDICTS, COMPARED, TESTED
from posbias.files import write_text
from posbias.reports.agreement_charts import Effect, draw_effects
from posbias.reports.agreement_text import agreement_words
from posbias.reports.canvas import Drawing
from posbias.reports.outputs import write_images
from posbias.reports.pages import write_page
from posbias.reports.sections import agreement_image, section
from posbias.reports.text_tables import counts_in_words, signed

NEARNESS = {"paper": 3, "headline": 2, "small": 1, "quick": -1}  # a scale of one's own has 0
MOST_TESTS_NAMED = 4  # in a paper's leading sentence
VERBS = {
    "holds": "holds",
    "fails": "fails",
    "inconclusive": "is inconclusive",
    "at floor": "is at the floor",
    "at ceiling": "is at the ceiling",
}


class Test(NamedTuple):
    """A claim on one model and data set."""

    scale: str
    comparison: Comparison
    assessed: AssessedClaim


@dataclass(frozen=True)
class BestEvidence:
    """Of one study."""

    study: Study
    everything: Sequence[tuple[str, Comparison]]  # of all packages; the nearest scale first

    @cached_property
    def by_scale(self) -> dict[str, Comparison]:
        return {name: c for name, c in self.everything if c.study.package == self.study.package}

    @cached_property
    def claims(self) -> list[tuple[Claim, list[Test]]]:
        """A model and data set counts once: at the nearest scale where it has an interval."""
        every = [Test(scale, c, own) for scale, c in self.everything for own in c.tested]
        found = []
        for claim in self.study.claims:
            tests = [
                t for t in every if claim is t.assessed.claim or claim is t.assessed.claim.same_as
            ]
            found.append((claim, _one_for_each_subject(tests)))
        return found

    @property
    def verdicts(self) -> Counter[str]:
        return Counter(test.assessed.verdict for _, tests in self.claims for test in tests)

    @cached_property
    def cells(self) -> list[AssessedCell]:
        """Each value of the paper once: under its protocol if that ran, else as measured at all."""
        found: dict[tuple[str, ...], list[AssessedCell]] = {}
        for cell in (cell for c in self.by_scale.values() for cell in c.cells if cell.paper):
            found.setdefault(cell.address, []).append(cell)
        return [
            max(cells, key=lambda cell: (cell.verdict in COMPARED, bool(cell.ours)))
            for cells in found.values()
        ]

    @property
    def values(self) -> Counter[str]:
        return Counter(cell.verdict for cell in self.cells)

    @property
    def agreements(self) -> list[Agreement]:
        return agreements(self.cells)

    @property
    def not_compared(self) -> Counter[str]:
        """By table, the values that have not run by the paper's protocol."""
        return Counter(cell.table for cell in self.cells if cell.verdict not in COMPARED)

    @cached_property
    def central(self) -> tuple[Claim, str, float, list[Test]] | None:
        """The central claim, the paper's subject and effect, and our tests in the same unit."""
        if not (found := next(iter(self.by_scale.values())).central):
            return None
        claim = found[0]
        tests = next(tests for other, tests in self.claims if other is claim)
        return *found, [t for t in tests if t.assessed.weakest and not t.assessed.weakest.unit]

    @property
    def sentence(self) -> str:
        if not self.central:
            return ""
        claim, subject, effect, tests = self.central
        theirs = f"{signed(effect, claim.decimals)} {claim.unit} for {subject}"
        follows = {test.comparison.follows_protocol(test.assessed) for test in tests}
        where = "by its protocol" if all(follows) else "on other models or data"
        where = "here" if len(follows) > 1 else where
        ending = f"{where} {_verdicts(tests)}" if tests else "we have not tested it"
        return f"“{claim.text.removesuffix('.')}”: the paper reports {theirs}; {ending}."

    @property
    def figure(self) -> Drawing | None:
        if not self.central:
            return None
        claim, subject, effect, tests = self.central
        lines = []
        for _, comparison, assessed in tests:
            label = assessed.subject + (" (one seed)" if assessed.one_seed else "")
            theirs = assessed.paper_effect if comparison.follows_protocol(assessed) else None
            lines.append(Effect(label, assessed.effect, assessed.verdict, theirs))
        if all(line.theirs is None for line in lines):
            lines.insert(0, Effect(f"{subject} (not run here)", None, "", effect))
        contrast = tests[0].assessed.parts[0].label if tests else "effect"
        return partial(
            draw_effects, effects=lines, axis_label=f"{contrast}, {claim.unit}", title=claim.text
        )


def write_best_evidence(folder: Path, assessed: Sequence[tuple[Scale, list[Comparison]]]) -> str:
    """Returns the tally, which `summary.txt` also holds."""
    by_nearness = sorted(assessed, key=lambda pair: -NEARNESS.get(pair[0].name, 0))
    everything = [(s.name, c) for s, own in by_nearness if s.judge_claims for c in own]
    packages = {comparison.study.package: comparison.study for _, comparison in everything}
    evidence = [BestEvidence(study, everything) for study in packages.values()]
    papers = [best for best in evidence if isinstance(best.study, Paper)]
    ours = [best for best in evidence if _has_claims_of_ours(best.study)]
    figures = {best.study.package: draw for best in papers if (draw := best.figure)}
    for package, draw in figures.items():
        write_images(folder / package, draw, formats=["svg"])
    write_page(
        folder / "report.html",
        "best_evidence.html",
        scales=[scale for scale, _ in by_nearness],
        papers=papers,
        ours=ours,
        total=_tally(papers),
        agreements_by_table=agreements_by_table,
        figures={package: f"{package}.svg" for package in figures},
        scatters={best.study.package: agreement_image(best.cells) for best in papers},
        further=[
            (scale, comparison, section(comparison, output, folder, without="time"))
            for scale, comparison in everything
            for output in comparison.shown
            if isinstance(output, Table) and output.on_top_page
        ],
    )
    lines = ["The best evidence at any scale", *_tally(papers)]
    for best in papers:
        own = [best.sentence, *_tally([best]), *map(agreement_words, best.agreements)]
        lines += ["", best.study.package, *(f"  {line}" for line in own if line)]
    write_text(folder / "summary.txt", summary := "\n".join(lines) + "\n")
    return summary


def _verdicts(tests: Sequence[Test]) -> str:
    """As in "it holds for A, and is inconclusive for B and C"."""
    clauses = []
    for verdict, verb in VERBS.items():
        subjects = [
            _subject_words(test.assessed) for test in tests if test.assessed.verdict == verdict
        ]
        if subjects and len(tests) <= MOST_TESTS_NAMED:
            clauses.append(f"{verb} for {' and for '.join(subjects)}")
        elif subjects:
            clauses.append(f"{verb} in {len(subjects)}")
    *others, last = clauses
    words = f"it {', '.join(others)}, and {last}" if others else f"it {last}"
    return words if len(tests) <= MOST_TESTS_NAMED else f"{words} of {len(tests)} tests"


def _subject_words(assessed: AssessedClaim) -> str:
    note = assessed.floor_note
    return f"{assessed.subject} ({note})" if note else assessed.subject


def _one_for_each_subject(tests: Sequence[Test]) -> list[Test]:
    """Of `tests` from the nearest scale on: the first scale's that has an interval.

    A study of ours has its own names for models and data sets, so its tests are told apart by what
    ran. Of two tests at one scale, the narrower interval counts.
    """
    names: dict[frozenset[str], str] = {}
    for test in sorted(tests, key=lambda test: bool(test.assessed.claim.same_as)):
        names.setdefault(_models_and_data(test.assessed), test.assessed.subject)
    by_subject: dict[str, list[Test]] = {}
    for test in tests:
        subject = test.assessed.subject
        if test.assessed.claim.same_as:
            subject = names[_models_and_data(test.assessed)]
        by_subject.setdefault(subject, []).append(test)
    scales = [test.scale for test in tests]

    def rank(test: Test) -> tuple[bool, int, float]:
        width = _narrowest_interval(test.assessed)
        return width == inf, scales.index(test.scale), width

    return [min(own, key=rank) for own in by_subject.values()]


def _models_and_data(assessed: AssessedClaim) -> frozenset[str]:
    """Prompts with another number of items are other data."""
    tasks = (task_of(record) for part in assessed.parts for record in part.records)
    return frozenset(str([own.get(name) for name in ("model", "data", "items")]) for own in tasks)


def _narrowest_interval(assessed: AssessedClaim) -> float:
    effects = (part.effect for part in assessed.parts if part.effect)
    widths = (e.high - e.low for e in effects if e.low is not None and e.high is not None)
    return min(widths, default=inf)


def _has_claims_of_ours(study: Study) -> bool:
    """Tests of a paper's claims on further runs are shown with that paper."""
    return not isinstance(study, Paper) and any(claim.same_as is None for claim in study.claims)


def _tally(papers: Sequence[BestEvidence]) -> list[str]:
    claims = [tests for best in papers for _, tests in best.claims]
    verdicts = sum((best.verdicts for best in papers), Counter[str]())
    values = sum((best.values for best in papers), Counter[str]())
    compared = sum(values[verdict] for verdict in COMPARED)
    tests = f"{verdicts.total()} tests, each on one model and data set"
    return [
        f"{len(claims)} claims, {sum(map(bool, claims))} of them tested. "
        f"{tests}: {counts_in_words(verdicts, reversed(TESTED)) or 'none'}.",
        f"{values.total():,} reported values: compared under the paper's protocol {compared:,}"
        + (f" ({counts_in_words(values, COMPARED)})" if compared else "")
        + "".join(f", {verdict} {values[verdict]:,}" for verdict in CELL_VERDICTS[3:])
        + ".",
    ]

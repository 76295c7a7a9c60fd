from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from posbias.errors import InputError
from posbias.evaluation.intervals import Estimate, over_questions, over_seeds
from posbias.experiments.tables.declarations import Cell, Noise, Part
from posbias.experiments.tables.reference import PaperValue, read_reference
from posbias.experiments.tables.verdicts import (
    assess_value,
    claim_verdict,
    corrected,
    most_by_chance,
    outlook,
    tolerance,
)

PAPER = PaperValue(Decimal("60.0"), "printed")
HOLDS, WEAKER = Estimate(5, 1, 9), Estimate(2, 1, 3)
UNSURE, FAILS = Estimate(4, -1, 9), Estimate(-5, -9, -1)


def cell(value, seeds=1, **changes):
    noise = {"sampling": 4, "paper_sampling": 5, "over_seeds": 0, "paper_seeds": 1, "widest": 10}
    return Cell("r", "c", "m", Estimate(value), 500, seeds, Noise(**noise | changes))


def test_the_tolerance_adds_both_samples_the_printing_and_the_plot():
    assert tolerance(cell(60), PAPER) == pytest.approx(1.96 * 3 + 0.05, abs=1e-3)
    assert tolerance(cell(60), PAPER, 0.99) == pytest.approx(2.576 * 3 + 0.05, abs=1e-3)
    plotted = PaperValue(Decimal("60"), "plot")
    assert tolerance(cell(60, plot_error=1), plotted) == pytest.approx(1.96 * 3 + 1.5, abs=1e-3)


def test_only_the_part_that_seeds_estimate_costs_degrees_of_freedom():
    seeds_alone = cell(60, 3, sampling=0, paper_sampling=0, over_seeds=1, paper_seeds=5)
    expected = stats.t.ppf(0.975, 2) * (1 / 3 + 1 / 5) ** 0.5 + 0.05
    assert tolerance(seeds_alone, PAPER) == pytest.approx(expected)
    mixed = cell(60, 3, over_seeds=3, one_test_set=True)  # 4 of a variance of 13
    expected = stats.t.ppf(0.975, 2 * (13 / 4) ** 2) * 13**0.5 + 0.05
    assert tolerance(mixed, PAPER) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ours", "paper", "verdict", "note"),
    [
        (cell(65.9), PAPER, "matches", ""),
        (cell(67), PAPER, "inconclusive", "between the 95% and the 99% tolerance; 2 seeds or 1,0"),
        (cell(52.2), PAPER, "differs", ""),
        (cell(67.8), PAPER, "differs", ""),
        (cell(64, widest=5), PAPER, "inconclusive", "the tolerance is wider than 5; "),
        (cell(60, widest=1), PAPER, "inconclusive", "no likely number of seeds or questions"),
        (cell(90, widest=5), PAPER, "differs", ""),
        (cell(60, over_seeds=None), PAPER, "matches", "one seed"),
        (cell(70.2, over_seeds=None), PAPER, "inconclusive", "for one seed; 2 seeds"),
        (cell(70.3, over_seeds=None), PAPER, "differs", "one seed"),
        (cell(90), PaperValue(Decimal(60), "printed", "a misprint"), "inconclusive", "doubtful"),
        (Cell("r", "c", "m", Estimate(60), 9, 1), PAPER, "not comparable", ""),
        (None, PAPER, "not run", ""),
        (cell(60), None, "no paper value", ""),
    ],
)
def test_each_cell_verdict(ours, paper, verdict, note):
    found = assess_value(ours, paper)
    assert (found.verdict, bool(found.note)) == (verdict, bool(note))
    assert note in found.note


@pytest.mark.parametrize("compared", [0, 1, 12, 360, 2433])
def test_the_most_values_that_differ_by_chance(compared):
    assert most_by_chance(compared) == stats.binom.ppf(0.95, compared, 0.02)


def outlook_of(percent, paper_n, n, seeds=1):
    variance = percent * (100 - percent)
    noise = Noise(variance / n, variance / paper_n, None, 1, 10, one_test_set=True)
    planned = Cell("r", "c", "m", Estimate(0), n, 1, noise)
    return outlook(planned, PaperValue(Decimal(str(percent)), "printed"), seeds)


def test_the_outlook_of_a_value_that_has_not_run():
    assert outlook_of(50.0, 500, 500).can_be_decided
    assert outlook_of(50.0, 500, 500).tolerance == pytest.approx(1.96 * 10**0.5 + 0.05, abs=1e-3)
    few = outlook_of(50.0, 500, 100, seeds=3)
    assert (few.can_be_decided, few.seeds, few.remedy) == (False, None, "150 questions")
    assert outlook_of(50.0, 500, few.questions, seeds=3).can_be_decided
    assert outlook_of(2.0, 500, 100).can_be_decided
    hopeless = outlook_of(50.0, 40, 500)  # the paper's own sample is too small
    assert (hopeless.can_be_decided, hopeless.remedy) == (False, "")


@pytest.mark.parametrize(
    ("effects", "judged"),
    [
        ([HOLDS, WEAKER], ("holds", WEAKER)),
        ([WEAKER, UNSURE], ("inconclusive", UNSURE)),
        ([HOLDS, None], ("inconclusive", HOLDS)),
        ([Estimate(50)], ("inconclusive", Estimate(50))),
        ([HOLDS, FAILS, None], ("fails", FAILS)),
        ([None], ("not run", None)),
    ],
)
def test_a_claim_is_as_strong_as_its_weakest_part(effects, judged):
    parts = [Part("", effect) for effect in effects]
    verdict, weakest = claim_verdict(parts)
    assert (verdict, weakest and weakest.effect) == judged


def test_a_contrast_at_a_ceiling_keeps_a_claim_from_holding_and_hides_no_failure():
    def verdict(*effects):
        parts = [Part("", UNSURE, bound="at ceiling"), *(Part("", effect) for effect in effects)]
        return claim_verdict(parts)[0]

    found = [verdict(other) for other in (HOLDS, UNSURE, FAILS, None)]
    assert found == ["at ceiling", "inconclusive", "fails", "inconclusive"]


def test_a_claim_of_many_null_contrasts_rarely_fails_and_one_false_contrast_fails_it():
    random = np.random.default_rng(0)

    def failures(means, correct):
        draws = random.normal(np.c_[means], 1, (400, len(means), 3))
        claims = ([Part("", over_seeds(seeds)) for seeds in draw] for draw in draws)
        return sum(claim_verdict(correct(parts))[0] == "fails" for parts in claims) / 400

    assert failures([0] * 14, corrected) < 0.05 < 0.2 < failures([0] * 14, list)
    assert failures([-30] + [5] * 13, corrected) > 0.95


def test_holding_needs_no_correction_for_the_number_of_contrasts():
    effect = over_questions([100] * 6 + [0] * 94, (-100, 100))
    assert claim_verdict(corrected([Part("", effect)] * 14))[0] == "holds"


@pytest.mark.parametrize(("one_test_set", "least", "most"), [(True, 0, 0.02), (False, 0.03, 1)])
def test_seeds_that_share_a_test_set_do_not_shrink_its_noise(one_test_set, least, most):
    """Ten faithful seeds on one test set. False is the rule for seeds with a set each."""
    random, verdicts = np.random.default_rng(0), []
    for _ in range(2000):
        ours, theirs = random.normal(0, 2) + random.normal(0, 0.3, 10), random.normal(0, 2.02)
        noise = Noise(4, 4, ours.var(ddof=1), 1, 99, one_test_set=one_test_set)
        found = Cell("r", "c", "m", Estimate(ours.mean()), 500, 10, noise)
        paper = PaperValue(Decimal(f"{theirs:.4f}"), "printed")
        verdicts.append(assess_value(found, paper).verdict)
    assert least < verdicts.count("differs") / 2000 < most


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("t,r,d,m,high,plot", "'high' is not a number"),
        ("t,r,c,m,2,plot", "already"),
        ("t,r", "one field for each"),
        ("t,r,d,m,2,plot,5", "one field for each"),
        ("t,r,d,m,2,Plot", "did you mean 'plot'"),
    ],
)
def test_a_bad_reference_row_is_named(tmp_path, row, message):
    path = tmp_path / "reference.csv"
    path.write_text(f"table,row,column,metric,value,origin\nt,r,c,m,1.50,printed\n\n{row}\n")
    with pytest.raises(InputError, match=f"reference.csv, line 4: .*{message}"):
        read_reference(path)


def test_a_reference_file_with_semicolons_is_refused_by_its_header(tmp_path):
    path = tmp_path / "reference.csv"
    path.write_text("table;row;column;metric;value;origin\nt;r;c;m;1.50;printed\n")
    with pytest.raises(InputError, match=r"line 1: must name the columns .* with commas"):
        read_reference(path)

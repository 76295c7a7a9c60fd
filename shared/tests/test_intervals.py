from operator import itemgetter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from posbias.evaluation.intervals import (
    PERCENT,
    Estimate,
    over_groups,
    over_questions,
    over_seeds,
    proportion,
)
from posbias.evaluation.marks import Marks, contrast, gap, spread_contrast
from posbias.evaluation.scores import Scores


def marks(*rows, ids=None):
    return Marks.of({"correct": dict(enumerate(rows, 1)), "ids": ids})


def drawn(random, chances, questions=100):
    """`chances` is [seed, position]. All answers are independent."""
    chances = np.atleast_2d(chances)
    right = random.random((*chances.shape, questions)) < chances[..., None]
    return Marks(100.0 * right, tuple(range(chances.shape[1])), tuple(range(len(chances))))


def passes(estimate):
    return estimate.above_zero or estimate.below_zero


@given(st.integers(1, 3000), st.floats(0, 1))
def test_the_proportion_is_scipys_wilson_interval(total, share):
    right = round(total * share)
    expected = stats.binomtest(right, total).proportion_ci(method="wilson")
    assert proportion(right, total)[1:] == pytest.approx(100 * np.array(expected), abs=1e-9)


@pytest.mark.parametrize("contrasts", [1, 14])
def test_paired_answers_pass_exactly_when_mcnemars_exact_test_does(contrasts):
    for better, worse in np.ndindex(22, 6):
        after, before = "1" * better + "0" * worse, "0" * better + "1" * worse
        found = contrast(*(marks(side.ljust(500, "0")) for side in (after, before)))
        p = stats.binomtest(better, better + worse).pvalue if better + worse else 1
        assert passes(found.among(contrasts)) == (p < 0.05 / contrasts)


@pytest.mark.parametrize(("right", "total"), [(0, 50), (1, 8), (3, 100), (60, 100), (500, 500)])
def test_right_or_wrong_answers_get_the_interval_of_clopper_and_pearson(right, total):
    found = over_questions([100] * right + [0] * (total - right), PERCENT)
    expected = 100 * np.array(stats.binomtest(right, total).proportion_ci())
    assert found[1:] == pytest.approx(expected, abs=0.01 * np.ptp(expected))


def test_the_interval_is_that_of_drawn_dirichlet_weights():
    random = np.random.default_rng(0)
    scores = random.choice([0, 20, 40, 100], 30)
    weights = random.dirichlet(np.ones(31), 100_000)
    ends = [np.quantile(weights @ [*scores, end], q) for end, q in ((0, 0.025), (100, 0.975))]
    assert over_questions(scores, PERCENT)[1:] == pytest.approx(ends, abs=0.2)


def test_four_better_answers_in_500_are_within_noise():
    assert not passes(contrast(marks("1111" + "0" * 496), marks("0" * 500)))
    assert not passes(contrast(marks("1111" + "0" * 96, *["0" * 100] * 4), marks(*["0" * 100] * 5)))


@pytest.mark.parametrize("chance", [0.02, 0.5, 0.98])
def test_equal_models_and_equal_positions_rarely_pass(chance):
    """Near 0 and 100, one position against several is skewed, which defeats a sign-flip test."""
    random, first_over_rest = np.random.default_rng(0), gap([0], slice(1, None))
    pairs = [[drawn(random, [chance] * 5) for _ in "ab"] for _ in range(200)]
    assert sum(passes(contrast(a, b)) for a, b in pairs) <= 10
    assert sum(passes(a.estimate(first_over_rest)) for a, _ in pairs) <= 10


def test_a_gain_of_fifteen_points_is_found():
    random = np.random.default_rng(0)
    gains = [contrast(drawn(random, [0.6] * 5), drawn(random, [0.45] * 5)) for _ in range(100)]
    assert sum(gain.above_zero for gain in gains) >= 95


def test_trainings_that_differ_by_luck_rarely_pass():
    random = np.random.default_rng(0)
    sides = [[drawn(random, random.normal(0.5, 0.15, (3, 1))) for _ in "ab"] for _ in range(200)]
    assert sum(passes(contrast(a, b)) for a, b in sides) <= 10


def test_groups_of_different_questions_rarely_pass_by_chance():
    random = np.random.default_rng(0)
    groups = [[100 * (random.random(n) < 0.1) for n in (15, 200)] for _ in range(200)]
    assert sum(passes(over_groups(g, [1, -1], [PERCENT] * 2)) for g in groups) <= 10


@given(
    st.lists(st.lists(st.sampled_from([0, 100]), min_size=1, max_size=6), min_size=2, max_size=2)
)
def test_an_interval_over_small_groups_stays_in_the_possible_range(groups):
    for weights, least, most in (([1, -1], -100, 100), ([0.5, 0.5], 0, 100)):
        found = over_groups(groups, weights, [PERCENT] * 2)
        for value, low, high in (found, found.among(20)):
            assert least <= low <= value <= high <= most


def test_evenness_is_a_spread_whichever_position_is_the_better():
    random = np.random.default_rng(0)
    flat = drawn(random, [0.6] * 3, 4000)
    for chances in ([0.8, 0.5, 0.5], [0.4, 0.7, 0.7], [0.5, 0.8, 0.5]):
        found = spread_contrast(drawn(random, chances, 4000), flat)
        assert found.above_zero
        assert found.value == pytest.approx(100 * np.std(chances), abs=1.5)


@pytest.mark.parametrize(
    ("first", "second"), [([0.5] * 5, [1.0] * 5), ([0.8, 0.5, 0.5], [0.3, 0.6, 0.6])]
)
def test_equally_even_models_rarely_differ_in_spread(first, second):
    """The first pair is flat, but noise makes one of them look uneven."""
    random = np.random.default_rng(0)
    pairs = [(drawn(random, first), drawn(random, second)) for _ in range(200)]
    assert sum(passes(spread_contrast(a, b)) for a, b in pairs) <= 10


@pytest.mark.parametrize("mark", "01")
def test_no_interval_has_zero_width(mark):
    same = marks(mark * 50, mark * 50)
    seeds = Marks(same.values.repeat(3, axis=0), same.positions, (0, 1, 2))
    found = [same.estimate(), seeds.estimate(), contrast(same, same), contrast(seeds, seeds)]
    found.append(spread_contrast(seeds, same))
    for estimate in found:
        assert estimate.high - estimate.low > 0.1
    assert over_seeds([0.1] * 3).low is over_questions([0.1] * 50).low is None


@pytest.mark.parametrize("questions", [3, 30, 3000, 100_000])
@pytest.mark.parametrize("chance", [0, 1e-4, 0.01, 0.5, 1])
def test_any_number_of_questions_gives_an_interval_around_the_value(questions, chance):
    random = np.random.default_rng(0)
    a, b = (drawn(random, [chance] * 3, questions) for _ in "ab")
    for value, low, high in (contrast(a, b).among(200), a.estimate(), spread_contrast(a, b)):
        assert low <= value <= high > low


def test_too_little_data_gives_no_interval():
    assert over_questions([0, 2]) == over_seeds([1.0]) == (1, None, None)


@pytest.mark.parametrize("contrasts", [1, 10])
def test_three_seeds_get_students_interval(contrasts):
    expected = stats.ttest_1samp([0.1, 0.3, 0.2], 0).confidence_interval(1 - 0.05 / contrasts)
    found = over_seeds([0.1, 0.3, 0.2]).mapped(np.exp).among(contrasts)
    assert found[1:] == pytest.approx(np.exp(expected))


def test_an_interval_given_as_numbers_widens_as_a_normal_one():
    assert Estimate(0, -1.96, 1.96).among(5) == pytest.approx((0, -2.576, 2.576), abs=1e-3)


def test_questions_pair_by_id_where_both_sides_have_ids():
    ids, row = [f"q{n}" for n in range(40)], "1" * 20 + "0" * 20
    forward, backward = marks(row, ids=ids), marks(row[::-1], ids=ids[::-1])
    assert contrast(forward, backward) == contrast(forward, marks(row))
    with pytest.raises(ValueError, match="questions"):
        contrast(forward, marks(row, ids=["other", *ids[1:]]))


def test_marks_come_from_scores_and_from_records():
    scores = Scores(items=12, correct={12: "0011", 2: "0111"})
    result = scores.model_dump(mode="json")
    both = Marks.of_records([SimpleNamespace(seed=seed, result=result) for seed in (3, 4)])
    assert (both.values.shape, both.positions, both.seeds) == ((2, 2, 4), (2, 12), (3, 4))
    assert both.curve() == Marks.of(scores).curve() == scores.curve()
    assert contrast(both, Marks.of(scores), itemgetter(0)).value == 0

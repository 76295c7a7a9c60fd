import numpy as np
import pytest

from posbias.evaluation.scores import Scores
from posbias.evaluation.shape import describe


def rows(right):
    return {n: "".join(map(str, row.astype(int))) for n, row in enumerate(right, 1)}


def drawn(chances, questions=100, seed=0, independent=True):
    """If not independent, a question is as hard at one position as at another."""
    luck = np.random.default_rng(seed).random((len(chances) if independent else 1, questions))
    return describe(Scores(items=len(chances), correct=rows(luck < np.c_[chances])))


def counted(percents, questions):
    random = np.random.default_rng(0)
    return rows([random.permutation(questions) < p * questions / 100 for p in percents])


@pytest.mark.parametrize(
    ("chances", "name"),
    [
        ([0.9, 0.4, 0.4, 0.4, 0.4], "favours the start"),
        ([0.2, 0.3, 0.5, 0.7, 0.95], "favours the end"),
        ([0.95, 0.3, 0.3, 0.3, 0.7], "favours the start and the end"),
        ([0.2, 0.9, 0.2], "favours the middle"),
        ([0.2, 0.9], "favours the end"),
        ([1.0, 1.0, 1.0], "flat"),
        ([0.5], "one position only"),
    ],
)
def test_the_summary_says_which_way_a_model_leans(chances, name):
    found = drawn(chances)
    assert (found.name, found.is_biased) == (name, name.startswith("favours"))


def test_a_dip_that_the_mean_of_the_middle_hides_is_a_bias():
    found = describe(Scores(items=5, correct=counted([52, 92, 0, 88, 58], 100)))
    assert (found.name, found.is_biased) == ("differs by position", True)
    assert "position 3 " in found.advice


@pytest.mark.parametrize("percents", [[55, 50, 75], [100, 100, 100], [0, 0]])
def test_twenty_questions_decide_nothing(percents):
    found = describe(Scores(items=3, correct=counted(percents, 20)))
    assert (found.name, found.is_biased) == ("undecided", False)
    assert f"About {found.questions_needed:,} would decide" in found.advice


def test_the_conclusion_is_drawn_from_the_guarded_marks():
    scores = Scores(items=2, correct=counted([100, 100], 50), guarded=counted([100, 20], 50))
    assert describe(scores).name == "favours the start"
    assert describe(scores, "correct").name == "flat"


@pytest.mark.parametrize(
    ("positions", "level", "independent"),
    [(2, 0.65, True), (5, 0.65, True), (10, 0.65, True), (5, 0.65, False), (5, 1.0, True)],
)
def test_a_dip_of_30_points_anywhere_is_found_with_100_questions(positions, level, independent):
    dips = level - 0.3 * np.eye(positions)
    found = [drawn(dips[seed % positions], 100, seed, independent) for seed in range(100)]
    assert sum(shape.is_biased for shape in found) >= 95


@pytest.mark.parametrize(("level", "questions"), [(0.5, 3), (0.5, 12), (0.5, 100), (0.97, 100)])
def test_noise_is_rarely_called_a_bias(level, questions):
    assert sum(drawn([level] * 5, questions, seed).is_biased for seed in range(100)) <= 5


@pytest.mark.parametrize("questions", [40, 100])
def test_a_gap_of_ten_points_is_rarely_called_flat(questions):
    assert sum(drawn([1, 0.9, 1], questions, seed).name == "flat" for seed in range(100)) <= 5


@pytest.mark.parametrize("chances", [[0.6] * 3, [0.6, 0.55, 0.6], [0.6, 0.5, 0.6]])
def test_the_questions_asked_for_mostly_decide(chances):
    needed = drawn(chances, 20).questions_needed
    assert sum(drawn(chances, needed, seed).name != "undecided" for seed in range(30)) >= 25

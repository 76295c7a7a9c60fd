import jax
import numpy as np
import pytest
from scipy import stats

from emergence_theory.network.sequences import draw, draw_conflict
from emergence_theory.network.setup import Setup
from emergence_theory.network.steps import start

COUNT = 4000


def drawn(**settings):
    problem, _ = start(Setup(**settings), seed=0)
    tokens, labels = draw(problem.key, problem.world, problem.answers, COUNT)
    return problem, np.asarray(tokens), np.asarray(labels)


def same_class_as_query(tokens):
    """With a fixed vocabulary the items of a class are equal."""
    return (tokens[:, 0:16:2] == tokens[:, 16:]).all(-1)


def test_a_sequence_holds_two_classes_four_times_each_with_their_labels():
    problem, tokens, labels = drawn(vocabulary="fixed")
    same = same_class_as_query(tokens)
    assert tokens.shape == (COUNT, 17, 64)
    assert (same.sum(1) == 4).all()
    assert all(len(np.unique(sequence[::2], axis=0)) == 2 for sequence in tokens[:200])
    expected = np.asarray(problem.world.label_vectors)[labels].repeat(4, axis=0)
    assert (tokens[:, 1::2][same] == expected).all()
    _, counts = np.unique(same, axis=0, return_counts=True)
    assert len(counts) == 70
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("settings", "answer_at"),
    [
        ({"answers": "first"}, [0]),
        ({"answers": "middle"}, [4]),
        ({"answers": "middle", "middle": 4}, [3]),
        ({"answers": "last"}, [7]),
        ({"answers": "ends"}, [0, 7]),
        ({"answers": "uniform"}, list(range(8))),
    ],
)
def test_the_answer_lies_where_the_bias_says(settings, answer_at):
    _, tokens, _ = drawn(vocabulary="fixed", **settings)
    chance = np.isin(range(8), answer_at) / len(answer_at)
    expected = chance + (1 - chance) * 3 / 7
    assert same_class_as_query(tokens).mean(0) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("scale", "std"), [("variance", 1 / 8), ("std", 1 / 64)])
def test_noise_is_standard_normal_and_independent(scale, std):
    problem, _ = start(Setup(data_scale=scale), seed=0)
    assert np.std(problem.world.means) == pytest.approx(std, rel=0.01)
    without_means = problem.world._replace(means=0 * problem.world.means)
    tokens, _ = draw(problem.key, without_means, problem.answers, COUNT)
    noise = np.asarray(tokens[:, ::2], float).reshape(COUNT, -1) * 1.25 / 0.75 / std
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(noise.T) - np.eye(9 * 64)).max() < 5.5 / COUNT**0.5


def test_a_reader_that_always_takes_the_first_match_has_the_largest_gap():
    problem, _ = start(Setup(vocabulary="fixed"), seed=0)

    def accuracy(answer, rival):
        key = jax.random.fold_in(problem.key, answer)
        world = problem.test_world
        tokens, labels = draw_conflict(key, world, np.array(answer), np.array(rival), 20_000)
        assert (tokens[:, 2 * rival] == tokens[:, 2 * answer]).all()
        return (tokens[:, 1] == world.label_vectors[labels]).all(-1).mean()

    assert accuracy(0, 7) - accuracy(7, 0) == pytest.approx(4 / 7 * 31 / 32, abs=0.012)


@pytest.mark.parametrize("omega", ["fresh", "same"])
def test_the_test_world_keeps_only_the_labels(omega):
    problem, _ = start(Setup(vocabulary="fixed", test_omega=omega), seed=0)
    assert (problem.world.label_vectors == problem.test_world.label_vectors).all()
    assert not np.allclose(problem.world.means, problem.test_world.means)
    assert np.allclose(problem.world.omega, problem.test_world.omega) == (omega == "same")

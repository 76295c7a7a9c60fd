"""Curves against closed forms and SciPy, and the moves on the grid of control points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BPoly

from lpes.curves import curvature, scales_through, stretched
from lpes.search.genetic import Space
from lpes.search.run import usable_range

POINTS = st.dictionaries(st.integers(0, 40), st.floats(0.5, 2.5), min_size=2, max_size=8).map(
    lambda points: sorted(points.items())
)


@given(POINTS)
def test_a_bezier_curve_is_scipys_read_off_at_each_layer(points):
    x, y = BPoly(np.array(points)[:, None], [0, 1])(np.linspace(0, 1, 20_001)).T
    first, last = points[0][0], points[-1][0]
    expected = [1.0] * first + list(np.interp(range(first, last + 1), x, y))
    assert scales_through(points, "bezier") == pytest.approx(expected, abs=2e-4)


def test_x_matters():
    # x(t) = 2t + 2t² reaches 1 at t = (√3 − 1) / 2, and y(t) = 1 + 2t(1 − t).
    t = (3**0.5 - 1) / 2
    assert scales_through([(0, 1), (1, 2), (4, 1)], "bezier")[1] == round(1 + 2 * t * (1 - t), 4)
    assert scales_through([(0, 1), (2, 2), (4, 1)], "bezier")[1] == 1.375


def test_lines_steps_and_their_curvature():
    points = [(2, 1.0), (4, 2.0), (6, 1.5)]
    assert scales_through(points, "linear") == (1, 1, 1, 1.5, 2, 1.75, 1.5)
    assert scales_through(points, "step") == (1, 1, 1, 1, 2, 2, 1.5)
    assert curvature([1, 2, 3, 4]) == 0
    assert curvature([n**2 for n in range(6)]) == 2


def test_scales_stretch_to_another_depth():
    assert stretched((1, 1, 1.2, 1.6, 1.4), 2, 7) == (1, 1, 1.2, 1.4, 1.6, 1.5, 1.4)
    assert stretched((1, 1, 1.2, 1.6, 1.4), 2, 5) == (1, 1, 1.2, 1.6, 1.4)


def test_the_papers_range_gives_the_papers_grid():
    space = Space(2, 31, 4, "bezier", 1.0, 2.5)
    assert (space.step, space.levels) == (0.05, (0, 30))
    assert space.control_points(space.uniform(1.5)) == [(2, 1.5), (12, 1.5), (21, 1.5), (31, 1.5)]


@given(st.integers(2, 10), st.integers(0, 1000))
def test_moves_keep_order_range_and_reach(points, seed):
    space, random = Space(2, 11, points, "bezier", 1.0, 2.5), np.random.RandomState(seed)
    pool = [space.uniform(1.0), space.uniform(2.5)]
    for _ in range(20):
        parent, other = (pool[n] for n in random.randint(len(pool), size=2))
        pool += [space.mutate(parent, random), space.cross(parent, other, random)]
        assert np.abs(pool[-2] - parent)[points:].max() * space.step <= 0.3 + 1e-9
        assert ((pool[-1] == parent) | (pool[-1] == other)).all()
    for genome in pool:
        layers, scales = np.transpose(space.control_points(genome))
        assert (layers[0], layers[-1]) == (2, 11)
        assert np.diff(layers).min() > 0
        assert 1 <= scales.min() <= scales.max() <= 2.5
    assert len({genome.tobytes() for genome in pool}) > 5


def test_the_usable_range_ends_at_the_first_scale_that_fails():
    assert usable_range(lambda scale: 1 - 3 * abs(scale - 0.95)) == (0.65, 1.2, 0.95)
    assert usable_range(lambda scale: 0.0) == (0.5, 2.5, 1.0)

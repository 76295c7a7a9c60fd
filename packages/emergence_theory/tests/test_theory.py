import csv
from math import comb, exp
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from emergence_theory.cli import main
from emergence_theory.masks import center_nodes, make_mask
from emergence_theory.sinks import sinks_by_row, sinks_by_sequence, uniform_maps
from emergence_theory.theory.encoding_checks import ENCODING_CHECKS
from emergence_theory.theory.mask_checks import MASK_CHECKS
from emergence_theory.theory.rollout import predict, rollout


@pytest.mark.parametrize("check", [*MASK_CHECKS, *ENCODING_CHECKS], ids=lambda check: check.name)
def test_each_result_holds_and_its_control_fails(check):
    assert {point.inside for point in check.points(False)} == {True}
    assert False in {point.inside for point in check.points(True)}


@pytest.mark.parametrize(
    ("name", "centers"),
    [
        ("full", [0, 1, 2, 3, 4]),
        ("causal", [0]),
        ("window:2", [0]),
        ("window:1", []),
        ("prefix:3", [0, 1, 2]),
    ],
)
def test_the_center_nodes_of_the_named_masks(name, centers):
    assert center_nodes(make_mask(name, 5)) == centers


@given(arrays(bool, (6, 6), fill=st.nothing()))
def test_center_nodes_are_those_that_reach_every_token(edges):
    mask = edges | np.eye(6, dtype=bool)
    reaches = np.linalg.matrix_power(mask.astype(int), 6) > 0
    assert center_nodes(mask) == np.flatnonzero(reaches.all(axis=0)).tolist()


@given(st.integers(0, 99), st.floats(0, 1))
def test_the_rollout_is_what_the_layers_do_to_their_input(seed, residual):
    random = np.random.default_rng(seed)
    maps, start = random.dirichlet(np.ones(5), (4, 5)), random.normal(size=(5, 3))
    state = start
    for attention, mass in zip(maps, rollout(maps, residual=residual), strict=True):
        state = residual * state + (1 - residual) * attention @ state
        assert mass @ start == pytest.approx(state)


def test_two_uniform_causal_layers_give_harmonic_numbers():
    expected = [sum(1 / i for i in range(j, 10)) / 9 for j in range(1, 10)]
    assert predict(make_mask("causal", 9), depth=2) == pytest.approx(expected)


def test_far_from_the_start_the_decay_mask_gives_a_negative_binomial():
    shares = predict(make_mask("causal", 200), depth=4, encoding="decay", decay=0.5)[::-1]
    expected = [comb(3 + x, x) * exp(-0.5 * x) * (1 - exp(-0.5)) ** 4 for x in range(30)]
    assert shares[:30] == pytest.approx(expected)


def test_one_rope_layer_is_the_softmax_of_cosines():
    shares = predict(make_mask("causal", 6), depth=1, encoding="rope", head_size=4, base=100)
    weights = [exp(2 * (np.cos(x) + np.cos(x / 10))) for x in range(5, -1, -1)]
    assert shares == pytest.approx(np.divide(weights, sum(weights)))


def test_both_sink_measures_on_a_worked_case():
    mask = make_mask("causal", 3)
    one = [[1, 0, 0], [0.9, 0.1, 0], [0.5, 0.25, 0.25]]
    other = [[1, 0, 0], [0.1, 0.9, 0], [0.1, 0.8, 0.1]]
    maps = np.array([[one, one], [one, other]])
    assert sinks_by_sequence(maps, mask) == pytest.approx([100, 50, 50])
    assert sinks_by_row(maps, mask) == pytest.approx([1000 / 12, 62.5, 75])
    window = make_mask("window:5", 17)
    assert sinks_by_sequence(uniform_maps(window), window).tolist() == [100] * 4 + [0] * 13


def predicted():
    return [
        float(row["share"])
        for row in csv.DictReader(Path("prediction.csv").read_text().splitlines())
    ]


def test_predict_takes_a_mask_by_name_or_from_a_file(command):
    code, output = command(main, "predict", "--length", 3, "--depth", 3)
    by_name = predicted()
    assert (code, sum(by_name)) == (0, pytest.approx(1, abs=1e-5))
    assert "Position 1 weighs most" in output
    assert Path("prediction.pdf").read_bytes().startswith(b"%PDF")
    Path("mask.csv").write_text("\ufeff1;0;0\r\n1;1;0\r\n\r\n1;1;1\r\n")
    command(main, "predict", "--mask", "mask.csv", "--depth", 3)
    assert predicted() == by_name


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 0\n1 2", "mask.txt, line 2: '2' is neither"),
        ("1 0\n1", "mask.txt, line 2: has 1 values"),
        ("1 0\n0 0", "mask.txt: row 2 of the mask attends to nothing"),
        ("1 0", "mask.txt: a mask must be square"),
    ],
)
def test_a_bad_mask_file_is_named(command, content, message):
    Path("mask.txt").write_text(content)
    code, output = command(main, "predict", "--mask", "mask.txt")
    assert code == 1
    assert message in output

from operator import itemgetter
from types import SimpleNamespace

import numpy as np
import pytest

from posbias.evaluation.intervals import proportion
from posbias.evaluation.marks import Marks, gap
from posbias.experiments.tables.contrasts import Contrasts
from posbias.experiments.tables.declarations import Chart, Role, Row, Table, Tables
from posbias.experiments.tables.evidence import Protocol, cell, matched, pooled_lead


def record(marks, seed=0, model="weights", **result):
    result["correct"] = {"1": marks, "2": marks}
    return SimpleNamespace(seed=seed, inputs={"model": model}, result=result, settings={})


def lead(first, second, by_seed=True):
    return contrast_of(first, second, by_seed).effect


def contrast_of(first, second, by_seed=True):
    rows = Row("t", "first", records=first), Row("t", "second", records=second)
    return Contrasts("accuracy", by_seed=by_seed).mean_lead("", "", *rows)


def test_runs_on_other_weights_questions_or_seeds_do_not_pair():
    ours = [record("11", ids=["a", "b"])]
    assert lead(ours, [record("01")]).value == 50
    others = (
        record("01", model="other"),
        record("01", ids=["a", "c"]),
        record("011"),
        record("01", 1),
    )
    assert [lead(ours, [other]) for other in others] == [None] * 4
    assert lead(ours, []) is None


def test_one_base_run_can_stand_against_every_seed_of_a_training():
    trained, base = [record("11"), record("01", seed=1)], [record("00")]
    assert (lead(trained, base).value, lead(trained, base, by_seed=False).value) == (100, 75)


def test_tests_are_pooled_by_question_and_only_if_all_ran():
    pairs = [matched([record("1")], [record("0")]), matched([record("000")], [record("000")])]
    assert (pooled_lead(pairs).value, pooled_lead([*pairs, []])) == (25, None)


def test_perfect_seeds_still_have_an_interval_and_a_tolerance():
    marks = Marks.of_records([record("1" * 50, seed) for seed in range(3)])
    one, average = (
        cell("r", "1", "m", marks, None, itemgetter(0)),
        cell("r", "Avg", "m", marks, Protocol()),
    )
    assert one.estimate == pytest.approx(proportion(50, 50))
    assert average.estimate.low < 95 < average.estimate.high == 100
    assert (average.noise.sampling, average.noise.one_test_set) == (4, True)


def test_questions_that_are_each_asked_at_one_position_are_weighed_by_position():
    first, later = np.repeat([100.0, 0], [8, 2]), np.repeat([100.0, 0], [27, 63])
    values = np.full((1, 2, 100), np.nan)
    values[0, 0, :10], values[0, 1, 10:] = first, later
    found = cell("r", "c", "m", Marks(values, (1, 2)), Protocol(), gap([0], [1]))
    assert (found.estimate.value, found.n) == (pytest.approx(50), 100)
    assert found.noise.sampling == pytest.approx(first.var() / 10 + later.var() / 90)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (1, 0, "at floor"),
        (100, 99, "at ceiling"),
        (51, 50, "inconclusive"),
        (6, 4, "inconclusive"),
        (100, 80, "holds"),
        (0, 20, "fails"),
    ],
)
def test_a_contrast_with_no_room_is_reported_as_that(first, second, verdict):
    sides = ([record("1" * right + "0" * (100 - right))] for right in (first, second))
    assert contrast_of(*sides).verdict == verdict


@pytest.mark.parametrize(
    ("first", "second", "note"),
    [(40, 0, "second scores 0.0, at the floor"), (40, 9, ""), (1, 0, "")],
)
def test_a_rival_at_the_floor_is_named_unless_the_verdict_says_so(first, second, note):
    sides = ([record("1" * right + "0" * (100 - right))] for right in (first, second))
    assert contrast_of(*sides).floor_note == note


def test_rows_are_found_by_their_roles_and_repeated_runs_count_once():
    def table(name, **setups):
        rows = {row: [SimpleNamespace(setup=setup)] for row, setup in setups.items()}
        roles = {"x": Role("big", "AR"), "y": Role("big", "D-AR"), "z": Role("small", "D-AR")}
        chart = Chart("bars", "", "")
        return Table(name=name, title="", rows=rows, roles=roles, cells=list, chart=chart)

    outputs = {"a": table("a", x=1, y=2, z=3), "b": table("b", x=1, y=2), "c": table("c", x=4, y=5)}
    found = Tables(outputs, {"a": {"y": ["done"]}}).subjects(*"abcd", having=["AR", "D-AR"])
    assert list(found) == ["big", "big (c)"]
    assert [(row.name, row.records) for row in found["big"].values()] == [
        ("x", ()),
        ("y", ["done"]),
    ]

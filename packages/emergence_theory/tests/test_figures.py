"""The declared figures, judged on made-up runs that copy the paper's values or contradict them."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

from emergence_theory.experiments import PAPER
from emergence_theory.network.setup import GAPS
from posbias.experiments.comparison import compare
from posbias.experiments.reference import read_reference
from posbias.experiments.scales import load_scale
from posbias.reports.outputs import write_output

REFERENCE = read_reference(PAPER.reference)


def judged(change=lambda value: value, scale="paper", seeds=5):
    loaded, random, values = load_scale(scale), np.random.default_rng(0), {}
    tables = {table.name: table for table in loaded.plan("emergence_theory").tables}
    for (table, row, column, _), paper in REFERENCE.items():
        for run in tables[table].rows.get(row, ()) if table in tables else ():
            values[run.setup, column] = change(float(paper.value))

    def record(run):
        gaps = {gap: values.get((run.setup, gap), 0) + random.normal(0, 0.003) for gap in GAPS}
        sinks = [values.get((run.setup, str(token)), 0) for token in range(1, 18)]
        result = {
            "accuracies": {gap: [0.5 + value / 2, 0.5 - value / 2] for gap, value in gaps.items()},
            "sinks": dict.fromkeys(("by_sequence", "by_row"), np.clip(sinks, 0, 100)),
        }
        return SimpleNamespace(seed=run.seed, settings=run.settings.model_dump(), result=result)

    return compare(loaded, "emergence_theory", lambda runs: [record(run) for run in runs[:seeds]])


def test_the_papers_own_values_match_everywhere_and_bear_out_its_claims():
    comparison = judged()
    assert comparison.coverage == {"matches": len(REFERENCE)}
    assert [claim.verdict for claim in comparison.claims] == ["holds"] * 6


def test_mirrored_values_differ_and_refute_the_claims():
    comparison = judged(lambda value: -value if abs(value) < 1 else 100 - value)
    assert comparison.coverage["differs"] > 200
    verdicts = [claim.verdict for claim in comparison.claims]
    assert verdicts == ["fails", "fails", "holds", "fails", "fails", "fails"]  # a peak is a trough


def test_one_seed_is_judged_on_sampling_and_marked():
    cells = [cell for cell in judged(seeds=1).cells if cell.paper]
    assert {(cell.verdict, cell.note) for cell in cells} == {("matches", "one seed")}


@pytest.mark.parametrize("scale", ["smoke", "quick", "small"])
def test_a_shorter_run_never_passes_for_the_papers(scale):
    assert set(judged(scale=scale).coverage) == {"not comparable", "not run"}


def test_the_long_training_repeats_six_rows_for_longer_and_feeds_no_table():
    plan = load_scale("paper").plan("emergence_theory")
    longer = [run for runs in plan.outputs["long_training"].rows.values() for run in runs]
    usual = [
        runs[0].settings.changed(steps=300_000)
        for name in ("figure4", "figure5")
        for row, runs in plan.outputs[name].rows.items()
        if row.endswith("depth 2")
    ]
    assert [(run.settings, run.seed) for run in longer] == [(setup, 0) for setup in usual]
    in_tables = plan.only([table.name for table in plan.tables]).runs
    assert {run.settings.steps for run in in_tables} == {100_000}


def test_the_long_training_is_drawn_from_the_rows_that_have_finished(tmp_path):
    figure = load_scale("paper").plan("emergence_theory").outputs["long_training"]
    write_output(tmp_path, PAPER, figure, {})
    assert not list(tmp_path.rglob("*.*"))

    history = [
        {"step": step, "loss": 0.5, "accuracies": dict.fromkeys(GAPS, (right, 0.25))}
        for step, right in ((20_000, 0.5), (40_000, 0.75))
    ]
    finished = {"with residuals, RoPE": [SimpleNamespace(seed=0, result={"history": history})]}
    write_output(tmp_path, PAPER, figure, finished)
    stem = tmp_path / "emergence_theory/long_training"
    points = csv.DictReader(stem.with_suffix(".csv").read_text().splitlines())
    drawn = [(p["step"], p["value"], p["paper_value"]) for p in points if p["gap"] == "first-last"]
    assert drawn == [("20000", "0.25", "0.394"), ("40000", "0.5", "0.394")]
    assert stem.with_suffix(".svg").read_text().count("not run") == 5

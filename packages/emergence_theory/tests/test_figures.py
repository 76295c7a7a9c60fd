"""The declared figures, judged on made-up runs that copy the paper's values or contradict them."""

import csv
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from emergence_theory.experiments import PAPER
from emergence_theory.network.setup import GAPS
from posbias.experiments.tables.comparison import compare
from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import load_scale
from posbias.reports.outputs import write_output

REFERENCE = read_reference(PAPER.reference)


def judged(change=lambda value: value, scale="paper", seeds=5, spread=0.003, accuracy=0.5):
    loaded, random, values = load_scale(scale), np.random.default_rng(0), {}
    tables = {table.name: table for table in loaded.plan("emergence_theory").tables}
    for (table, row, column, _), paper in REFERENCE.items():
        for run in tables[table].rows.get(row, ()) if table in tables else ():
            values[run.setup, column] = change(float(paper.value))

    def record(run):
        gaps = {gap: values.get((run.setup, gap), 0) + random.normal(0, spread) for gap in GAPS}
        sinks = [values.get((run.setup, str(token)), 0) for token in range(1, 18)]
        result = {
            "accuracies": {gap: [accuracy + g / 2, accuracy - g / 2] for gap, g in gaps.items()},
            "sinks": dict.fromkeys(("by_sequence", "by_row"), np.clip(sinks, 0, 100)),
        }
        return SimpleNamespace(seed=run.seed, settings=run.settings.model_dump(), result=result)

    return compare(loaded, "emergence_theory", lambda runs: [record(run) for run in runs[:seeds]])


def test_the_papers_own_values_match_everywhere_and_bear_out_its_claims():
    comparison = judged()
    assert comparison.coverage == {"matches": len(REFERENCE)}
    verdicts = Counter(claim.verdict for claim in comparison.claims)
    assert "fails" not in verdicts and verdicts["holds"] > 0.85 * verdicts.total()
    assert {c.number for c in comparison.claims if c.verdict == "holds"} == set(range(1, 11))


def test_mirrored_values_differ_and_refute_the_claims():
    comparison = judged(lambda value: -value if abs(value) < 1 else 100 - value)
    assert comparison.coverage["differs"] > 200
    failing = {claim.number for claim in comparison.claims if claim.verdict == "fails"}
    assert failing == set(range(1, 11)) - {3}  # no gap is still no gap


def test_one_seed_is_judged_on_sampling_and_marked():
    cells = [cell for cell in judged(seeds=1).cells if cell.paper]
    assert {(cell.verdict, cell.note) for cell in cells} == {("matches", "one seed")}


def test_one_training_can_decide_the_central_claim():
    central = judged(scale="headline").claims[0]
    assert (central.verdict, central.one_seed, central.paper_effect) == ("holds", True, 0.077)
    reach = 1.96 * (2 * 0.5385 * 0.4615 / 10_000) ** 0.5
    assert central.effect.high - central.effect.value == pytest.approx(reach, rel=0.01)


def test_an_interval_stays_inside_the_possible_range():
    comparison = judged(seeds=2, spread=0.1)
    gaps = [cell.ours.estimate for cell in comparison.cells if cell.metric == "gap"]
    parts = [p.effect for c in comparison.claims if c.number in (1, 2, 8) for p in c.parts]
    assert sum(estimate.high == pytest.approx(0.554, abs=1e-3) for estimate in parts) > 5
    for value, low, high in gaps + parts:
        assert min(value, -0.554) <= low <= value <= high <= max(value, 0.554)


def test_a_network_that_guesses_does_not_show_that_there_is_no_gap():
    claims = judged(lambda value: 0, spread=0, accuracy=1 / 32).claims
    assert {claim.verdict for claim in claims if claim.number in (1, 3)} == {"at floor"}


@pytest.mark.parametrize("scale", ["smoke", "small"])
def test_a_shorter_run_never_passes_for_the_papers(scale):
    assert set(judged(scale=scale).coverage) == {"not comparable", "not run"}


def test_the_default_job_compares_one_row_with_the_paper():
    coverage = judged(scale="quick").coverage
    assert coverage["matches"] == 3 and set(coverage) == {"matches", "not run"}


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

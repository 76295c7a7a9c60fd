"""The layout of tables, and the choice of each claim's best evidence."""

import statistics
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest

from posbias.evaluation.intervals import Estimate
from posbias.experiments.tables.comparison import AssessedCell, AssessedClaim, Comparison
from posbias.experiments.tables.declarations import (
    Cell,
    Central,
    Chart,
    Claim,
    Noise,
    Paper,
    Part,
    Plan,
    Role,
    Study,
    Table,
)
from posbias.experiments.tables.reference import PaperValue
from posbias.reports.best_evidence import write_best_evidence
from posbias.reports.table_layout import Layout
from posbias.reports.text_tables import interval

TABLE = Table(name="t", title="T", rows={}, cells=lambda evidence: (), chart=Chart("bars", "", ""))


def judged(row, column, ours, paper, verdict, metric="m"):
    noise = Noise(1, 1, 0, 1, 10) if verdict in ("matches", "differs") else None
    cell = ours and Cell(row, column, metric, Estimate(ours, ours - 1, ours + 1), 50, 1, noise)
    value = paper and PaperValue(Decimal(paper), "printed")
    return AssessedCell("t", row, column, metric, cell, value, None, verdict)


def test_methods_are_rows_and_positions_columns_with_the_papers_value_beside_ours():
    cells = [
        judged("base", "1", 61, "60.2", "matches"),
        judged("base", "5", 30, "50.0", "differs"),
        *(
            judged(f"other {n}", column, None, "1.0", "not run")
            for n in range(9)
            for column in "15"
        ),
        judged("mine", "5", 70, None, "no paper value"),
    ]
    layout = Layout(TABLE, cells)
    markdown, latex = layout.markdown(), layout.latex()
    assert "| base | 61.0 (≈ 60.2) | 30.0 (≠ 50.0) |\n| mine |  | 70.0 |\n" in markdown
    assert r"| mine (n = 50, 1 seed) |  | \[69.0, 71.0\] |" in markdown
    assert r"base & 61.0 ($\approx$ 60.2) & 30.0 ($\neq$ 50.0) \\" in latex
    for text in (markdown, latex):
        assert "Not run: 9 of the paper's rows, with 18 of its values." in text
        assert "other" not in text


def test_rounding_hides_neither_an_intervals_width_nor_its_sign():
    ends = (0.0951, 0.0952), (0.04, 3), (-0.04, 3)
    shown = [interval(Estimate(0.1, *pair), 1) for pair in ends]
    assert shown == ["[0.0951, 0.0952]", "[0.04, 3.00]", "[0.0, 3.0]"]


def test_each_metric_and_each_set_of_positions_has_its_own_block():
    places = [("a", "1", "em"), ("a", "1", "f1"), ("b", "1", "em"), ("c", "2", "em")]
    cells = [judged(row, column, 5, "9", "not comparable", m) for row, column, m in places]
    layout = Layout(TABLE, cells)
    found = [(block.metric, list(block.rows)) for block in layout.blocks]
    assert found == [("em", ["a", "b"]), ("f1", ["a"]), ("em", ["c"])]
    assert "not comparable" in layout.latex()


def test_agreement_and_gains_stand_under_a_table():
    ours, theirs = [50, 41, 70, 58], ["52.0", "40.0", "66.0", "61.0"]
    places = [(row, column) for row in ("plain", "cured") for column in "15"]
    cells = [judged(*at, a, b, "matches") for at, a, b in zip(places, ours, theirs, strict=True)]
    cells.append(judged("smaller model", "1", 1, "90.0", "not comparable"))
    roles = {"plain": Role("m", "base"), "cured": Role("m", "cure")}
    markdown = Layout(replace(TABLE, roles=roles), cells).markdown()
    assert "| cured | +20.0 (paper +14.0) | +17.0 (paper +21.0) |" in markdown
    correlation = statistics.correlation(ours, list(map(float, theirs)))
    assert f"4 values: mean absolute difference 2.5, correlation {correlation:.2f}." in markdown


def test_the_best_evidence_is_the_nearest_to_the_paper_whatever_its_verdict(tmp_path):
    claims = [Claim(f"Claim {n}.", unit="points") for n in range(3)]
    (reference := tmp_path / "reference.csv").write_text("table,row,column,metric,value,origin\n")
    paper = Paper(package="p", title="P", citation="", claims=claims, reference=reference)
    holds, fails, bare = Estimate(5, 1, 9), Estimate(-5, -9, -1), Estimate(7)

    def at(name, effects, cell, subject="one model"):
        parts = [Part("a − b", effect) for effect in effects]
        pairs = zip(claims, parts, strict=True)
        found = [AssessedClaim(1, claim, p.verdict, p, [p], subject) for claim, p in pairs]
        scale = SimpleNamespace(name=name, description="", judge_claims=name != "smoke")
        return scale, [Comparison(paper, Plan(scope=f"{name} model"), {}, [cell], found, [])]

    unrun = judged("r", "c", None, "1", "not run")
    scales = [
        at("smoke", [holds] * 3, judged("r", "c", 1, "1", "matches")),
        at("quick", [holds, holds, None], judged("r", "c", 1, "1", "not comparable")),
        at("paper", [None, bare, None], judged("r", "c", 9, "1", "differs")),
        at("small", [fails, None, None], unrun),
        at("own", [None, fails, None], unrun, "another model"),
    ]
    tally = write_best_evidence(tmp_path, scales)
    assert "3 claims, 2 of them tested. 3 tests, each on one model and data set: " in tally
    assert "holds 1, fails 2." in tally
    assert "protocol 1 (differs 1), not comparable 0, not run 0." in tally
    page = (tmp_path / "report.html").read_text()
    for words in ("−5.0", "small model", "another model", "Claim 3. Claim 2."):
        assert words in page


def top_page(folder, paper_tests, our_tests=()):
    """Each test is a subject, a model, and the fields of its one contrast."""
    claim = Claim("It helps.", unit="points", central=Central("theirs", lambda values: 1.0))
    paper = Paper(package="p", title="P", citation="", claims=[claim])
    ours = Study(package="ours", title="O", claims=[Claim(claim.text, same_as=claim)])

    def comparison(study, tests):
        found = []
        for subject, model, fields in tests:
            record = SimpleNamespace(settings={"task": {"model": model, "data": "nq-oracle"}})
            part = Part("a − b", records=[record], **fields)
            found.append(AssessedClaim(1, study.claims[0], part.verdict, part, [part], subject))
        return Comparison(study, Plan(), {}, [], found, [])

    scale = SimpleNamespace(name="small", description="", judge_claims=True)
    comparisons = [comparison(paper, paper_tests), comparison(ours, our_tests)]
    return write_best_evidence(folder, [(scale, comparisons)]), (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("ours", "counts"), [(Estimate(-2, -3, -1), "fails 1."), (Estimate(-20, -39, -1), "holds 1.")]
)
def test_a_model_and_data_set_with_two_names_counts_once_by_its_narrower_interval(
    tmp_path, ours, counts
):
    theirs = [("M on NQ", "m", {"effect": Estimate(5, 1, 9)})]
    tally, _ = top_page(tmp_path, theirs, [("M-Instruct on nq-oracle", "m", {"effect": ours})])
    assert f"1 tests, each on one model and data set: {counts}" in tally
    tally, _ = top_page(tmp_path, theirs, [("Other on nq-oracle", "other", {"effect": ours})])
    assert "2 tests, each on one model and data set: holds 1, fails 1." in tally
    twice = [
        ("M on nq-oracle", "m", theirs[0][2]),
        ("M on nq-oracle (more)", "m", {"effect": ours}),
    ]
    assert f"data set: {counts}" in top_page(tmp_path, [], twice)[0]


def test_a_rival_at_the_floor_is_named_beside_the_verdict(tmp_path):
    note = "PI scores 0.0, at the floor"
    tests = [("M on NQ", "m", {"effect": Estimate(5, 1, 9), "floor_note": note})]
    tally, page = top_page(tmp_path, tests)
    assert f"it holds for M on NQ ({note})." in tally
    assert note in page.partition('<summary class="claim">')[2].partition("</summary>")[0]

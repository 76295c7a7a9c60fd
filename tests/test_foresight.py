"""What `plan` says of the values that a run could decide, against what is judged afterwards."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from posbias.cli.main import main
from posbias.experiments.tables.comparison import assess_table
from posbias.experiments.tables.foresight import decidable, foresee
from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import load_scale

HEADLINE = load_scale("headline")


def record(run, result):
    settings = run.settings.model_dump(mode="json")
    return SimpleNamespace(
        procedure=run.procedure.name, settings=settings, seed=run.seed, inputs={}, result=result
    )


def central(scale, package):
    (table,) = scale.plan(package).tables
    return table, read_reference(scale.papers[package].reference)


def test_the_foreseen_tolerance_is_that_of_a_run_that_gives_the_papers_values():
    table, reference = central(HEADLINE, "pos2distill")
    evidence = {}
    for row, (run,) in table.rows.items():
        correct = {}
        for position in map(str, (1, 5, 10, 15, 20)):
            right = round(5 * reference[table.name, row, position, "accuracy"].value)
            correct[position] = "1" * right + "0" * (500 - right)
        evidence[row] = [record(run, {"correct": correct})]
    judged = {(c.row, c.column): c for c in assess_table(table, evidence, reference)}

    foreseen = list(foresee(table, reference))
    assert len(foreseen) == 12
    for value in foreseen:
        cell = judged[value.address[1:3]]
        assert value.outlook.can_be_decided and cell.verdict == "matches"
        if cell.column == "Avg":  # which varies no more than one position does
            assert value.outlook.tolerance >= cell.tolerance
        else:
            assert value.outlook.tolerance == pytest.approx(cell.tolerance, rel=0.002)


@pytest.mark.parametrize(
    ("package", "base_values"), [("lpes", 0), ("pos2distill", 6), ("where_is_answer", 0)]
)
def test_only_the_base_model_stays_comparable_beside_a_stand_in(package, base_values):
    def comparable(scale):
        table, reference = central(scale, package)
        evidence = {
            row: [record(run, run.procedure.rehearsal(run.settings)) for run in runs]
            for row, runs in table.rows.items()
        }
        cells = [c for c in assess_table(table, evidence, reference) if c.ours and c.paper]
        judged = [cell.verdict != "not comparable" for cell in cells]
        assert sum(judged) == sum(value.is_comparable for value in foresee(table, reference))
        return judged

    assert all(comparable(HEADLINE))
    beside_stand_ins = comparable(HEADLINE.with_stand_ins())
    assert sum(beside_stand_ins) == base_values < len(beside_stand_ins)


def test_plan_counts_the_chosen_values_and_says_what_would_decide_the_rest(command):
    def plan(*options):
        code, output = command(main, "plan", "--no-check", *options)
        assert code == 0, output
        return output

    table = "pos2distill", "table1", "--scale", "paper"
    output = plan(*table, "--row", "NQ: Mistral-7B")
    assert "give 30 of the papers' values, and can decide 24." in output
    assert "24 of 30; not comparable, by another protocol: 6" in output  # those of Ms-PoE
    assert "150 questions for each value would decide 2 more" in plan("lpes", "--scale", "paper")
    assert "can decide none" in plan("--scale", "smoke")


def test_seeds_are_advised_where_they_would_decide():
    """Under a cap of 0.014, a gap's 10,000 sequences are too few, and each seed has its own."""
    plan = HEADLINE.plan("emergence_theory")
    (table,) = plan.tables

    def stricter(evidence):
        return (replace(c, noise=replace(c.noise, widest=0.014)) for c in table.cells(evidence))

    def words(seeds):
        rows = {row: list(map(runs[0].seeded, range(seeds))) for row, runs in table.rows.items()}
        own = replace(plan, tables=[replace(table, rows=rows, cells=stricter)])
        return decidable(HEADLINE.papers, {"emergence_theory": own})

    assert "0 of 9; 2 seeds (--seeds 0,1) would decide 9 more" in words(seeds=1)
    assert words(seeds=2).endswith("can decide 9.")

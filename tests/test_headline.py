"""The scale `headline`."""

from itertools import groupby
from types import SimpleNamespace

from posbias.cli.main import main
from posbias.experiments.runs.costs import Speed, write_speed
from posbias.experiments.tables.graph import Graph
from posbias.experiments.tables.scales import load_scale

HEADLINE = load_scale("headline")


def runs_of(scale):
    return {(run.setup, run.seed) for runs in scale.runs_by_job.values() for run in runs}


def test_every_run_is_reused_at_paper():
    assert runs_of(HEADLINE) and runs_of(HEADLINE) <= runs_of(load_scale("paper"))


def test_the_cheapest_comparisons_start_first():
    """The order is written out, as docs/scales.md gives it, and read from what Snakemake gets."""
    graph = Graph({"scale": "headline"})

    def priority(job):
        return graph.priority(SimpleNamespace(scale="headline", package=job[0], job=job[1]))

    started = sorted(HEADLINE.runs_by_job, key=priority, reverse=True)
    kinds = [(job[0], HEADLINE.runs_by_job[job][0].procedure.name) for job in started]
    assert [kind for kind, _ in groupby(kinds)] == [
        ("emergence_theory", "emergence_theory.train"),
        ("pos2distill", "posbias.sweep"),
        ("lpes", "posbias.sweep"),
        ("pos2distill", "posbias.fit"),
        ("pos2distill", "posbias.cured"),
        *[("where_is_answer", "where_is_answer.train"), ("where_is_answer", "where_is_answer.exam")]
        * 2,
        ("lpes", "posbias.fit"),
        ("lpes", "posbias.cured"),
    ]


def test_the_plan_takes_a_measured_speed_and_names_what_exceeds_one_gpu(command, tmp_path):
    def plan():
        code, output = command(main, "plan", "--scale", "headline", "--no-check")
        assert code == 0, output
        total = next(line for line in output.splitlines() if line.startswith("all"))
        return float(total.split()[-1]), output

    assumed, output = plan()
    assert "a guess for an A100" in output and "2 GPUs, or offloading" in output
    slower = {kind: getattr(Speed(), kind) / 2 for kind in ("read", "generated", "trained")}
    write_speed(tmp_path / "results", Speed(origin="a slow GPU", **slower))
    measured, output = plan()
    # Writing checkpoints takes no longer than before.
    assert 1.8 < measured / assumed < 2 and "a slow GPU" in output

"""Snakemake as a user runs it, in a copy of the workflow."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import load_scale

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}
SNAKEMAKE = [sys.executable, "-m", "snakemake"]
SWEEPS = """description: Two sweeps.
posbias:
  sweeps:
    one: {model: "tiny:llama", items: 4, limit: 150}
    other: {model: "tiny:qwen2", items: 4, limit: 2}
"""
COINS = """description: The paper in released/outside_paper, whose runs take no time.
coins: {coins: {bent: {heads: 90}}, sweep: {model: "tiny:llama"}}
"""


def copy_workflow(folder):
    shutil.copy(ROOT / "Snakefile", folder)
    for name in ("workflow", "profiles", "gpu"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


def snakemake(folder, scale, *options, target="results/all", check=True, **more):
    command = [*SNAKEMAKE, target, *options, "--config", f"scale={scale}"]
    environment = ENVIRONMENT | more
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout + done.stderr


def planned(folder, scale, **more):
    output = snakemake(folder, scale, "--dry-run", **more)
    return Counter(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = copy_workflow(tmp_path_factory.mktemp("with space"))
    (folder / "output.txt").write_text(snakemake(folder, "smoke"))
    return folder


def test_smoke_makes_every_output_with_a_log(smoke):
    scale, results = load_scale("smoke"), smoke / "results" / "smoke"
    for package, plan in scale.plans.items():
        assert set(load_scale("paper").plan(package).outputs) <= set(plan.outputs)
        for name in plan.outputs:
            suffixes = ["csv", "svg", "pdf"] + ["md", "tex"] * (
                name in [t.name for t in plan.tables]
            )
            assert all((results / package / f"{name}.{s}").stat().st_size for s in suffixes)
            assert (results / "logs" / package / f"{name}.log").exists()
    assert (smoke / "results" / "all").read_text().startswith("Scale smoke")


def test_smoke_counts_every_paper_value_and_judges_none(smoke):
    results = smoke / "results" / "smoke"
    cells = list(csv.DictReader((results / "cells.csv").read_text().splitlines()))
    columns = "package,table,row,column,metric,value,low,high,n,seeds,paper_value,verdict"
    assert ",".join(cells[0]) == f"{columns},sd,tolerance,note"
    expected = {n: len(read_reference(p.reference)) for n, p in load_scale("smoke").papers.items()}
    assert Counter(cell["package"] for cell in cells if cell["paper_value"]) == +Counter(expected)
    assert {cell["verdict"] for cell in cells} == {"not comparable", "not run", "no paper value"}
    claims = csv.DictReader((results / "claims.csv").read_text().splitlines())
    assert {claim["verdict"] for claim in claims} == {"not judged", "not run"}


def test_the_job_prints_each_papers_central_claim(smoke):
    output = (smoke / "output.txt").read_text()
    assert output[output.index("The papers' central claims") :].count("verdict  not judged") == 4


def test_the_report_needs_no_other_file(smoke):
    page = (smoke / "results" / "smoke" / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(#|data:|[^"]*)', page)) == {"#", "data:"}


def test_a_second_run_does_nothing(smoke):
    assert "Nothing to be done" in snakemake(smoke, "smoke")


@pytest.mark.parametrize(
    ("file", "jobs"),
    [("reports/charts.py", 0), ("reports/templates/base.html", 0), ("cures/moice_hooks.py", 3)],
)
def test_an_edit_reruns_just_what_it_touches(smoke, tmp_path, file, jobs):
    shutil.copytree(ROOT / "config", tmp_path / "config")
    source = shutil.copytree(ROOT / "shared/src/posbias", tmp_path / "shared/src/posbias")
    (source / file).write_text((source / file).read_text() + "\nEDITED = True\n")
    rules = planned(smoke, "smoke", PYTHONPATH=os.pathsep.join([str(source.parent), *sys.path]))
    assert (rules["runs"], rules["report"]) == (jobs, 1)
    tables = sum(len(plan.tables) for plan in load_scale("smoke").plans.values())
    assert (rules["table"] == tables) == (file == "reports/charts.py")


@pytest.mark.parametrize("scale", ["quick", "small", "headline", "paper"])
def test_the_other_scales_plan_offline(tmp_path, scale):
    rules = planned(copy_workflow(tmp_path), scale)
    assert rules["runs"] > 1
    assert rules["all"] == 1


def test_a_misspelt_option_is_named(tmp_path):
    output = snakemake(copy_workflow(tmp_path), "qick", check=False)
    assert "unknown scale 'qick'; did you mean 'quick'?" in output


def test_a_killed_graph_resumes_and_a_changed_setting_reruns_one_job(tmp_path):
    (copy_workflow(tmp_path) / "own.yaml").write_text(SWEEPS)

    def longest_log():
        logs = tmp_path.glob("results/runs/*/samples.jsonl")
        return max((log.read_text().splitlines() for log in logs), key=len, default=[])

    command = [*SNAKEMAKE, "results/all", "--config", "scale=own.yaml"]
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, start_new_session=True) as graph:
        while len(longest_log()) < 20 and graph.poll() is None:
            time.sleep(0.05)
        os.killpg(graph.pid, signal.SIGKILL)
    before = longest_log()
    assert 20 <= len(before) < 600

    snakemake(tmp_path, "own.yaml")
    assert len(set(longest_log())) == len(longest_log()) == 600
    assert set(before[:-1]) <= set(longest_log())

    (tmp_path / "own.yaml").write_text(SWEEPS.replace("limit: 2", "limit: 3"))
    assert planned(tmp_path, "own.yaml") == {"runs": 1, "table": 1, "report": 1, "all": 1}

    (tmp_path / "empty.yaml").write_text("description: Nothing.")
    (tmp_path / "own.yaml").write_text(SWEEPS)
    for scale in ("empty", "own"):
        snakemake(tmp_path, f"{scale}.yaml")
        assert (tmp_path / "results" / "all").read_text().startswith(f"Scale {scale}")


def test_one_table_is_drawn_with_no_new_process_unless_its_run_was_deleted(tmp_path):
    (copy_workflow(tmp_path) / "own.yaml").write_text(COINS)
    table = tmp_path / "results/own/coins/heads.csv"
    path = os.pathsep.join([str(ROOT / "tests/released/outside_paper"), *sys.path])
    target = table.relative_to(tmp_path)
    draw = partial(snakemake, tmp_path, "own.yaml", "-p", target=target, PYTHONPATH=path)
    output, cells = draw(), table.read_text()
    assert "graph-job" in output and "graph-output" not in output
    assert output.count("Building DAG") == 1
    assert [path.name for path in tmp_path.glob("results/own/*/*.csv")] == [table.name]

    table.unlink()
    shutil.rmtree(tmp_path / "results/runs")
    assert "graph-output" in draw() and table.read_text() == cells


def test_a_model_that_cannot_be_reached_blocks_only_its_own_cells(tmp_path):
    scale = SWEEPS.replace('"tiny:llama"', "nobody/nothing")
    (copy_workflow(tmp_path) / "own.yaml").write_text(scale)
    assert "nobody/nothing: neither a folder" in snakemake(tmp_path, "own.yaml", check=False)
    assert "other" in (tmp_path / "results/own/report.html").read_text()
    for file in ("cells.csv", "partial/posbias/position_sweep.csv"):
        lines = (tmp_path / "results/own" / file).read_text().splitlines()
        assert {cell["row"] for cell in csv.DictReader(lines) if cell["value"]} == {"other"}
    assert planned(tmp_path, "own.yaml") == {"runs": 1, "table": 1, "report": 1, "all": 1}


def test_the_profile_gpu_gives_each_job_its_cards(tmp_path):
    target = "results/paper/where_is_answer/tableC.csv"
    options = "--dry-run", "--printshellcmds", "--profile", "gpu"
    cards = {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}
    output = snakemake(copy_workflow(tmp_path), "paper", *options, target=target, **cards)
    asked = re.findall(r"graph-job where_is_answer (\w+).* --gpus=(\d) --remove-models", output)
    assert Counter(asked) == {("train", "4"): 9, ("exam", "1"): 9}

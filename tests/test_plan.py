"""`plan` on chosen rows and seeds, and its ways through a table on one GPU."""

import csv
import re
import shlex
from pathlib import Path

import pytest

from posbias.experiments.runs.store import RunStore
from posbias.experiments.tables.scales import load_scale
from position_bias.cli import main

CENTRAL_TABLES = """description: Each paper's central table, on tiny models.
emergence_theory: {steps: 2, test_sequences: 10, seeds: [0], depths: [2], only: [figure4]}
lpes:
  kv: {tiny: {model: "tiny:llama:6", items: 3, limit: 2, max_new_tokens: 2}}
  baselines_on: []
  strategy:
    {mode: faithful, examples: 2, span: [1, 2], start: 1.5, first_population: 2, generations: 0}
  studied: {task: kv, model: tiny}
  only: [kv]
pos2distill:
  scope: tiny
  models: {tiny: {model: "tiny:llama:1"}}
  r1: {questions: 2, k: 1, keep_wrong: true, recipe: {steps: 1, batch_size: 2, learning_rate: 0.1}}
  tables:
    table1:
      models: [tiny]
      retrieval: {lists: {items: 3, limit: 2, max_new_tokens: 2}}
      methods: [base, Pos2Distill]
where_is_answer:
  scope: tiny
  tables:
    table1:
      recipes: [AR, D-AR]
      subjects:
        tiny:
          start: {model: "tiny:llama:1"}
          data: {people: {train: 2, val: 0, test: 2, facts: 2}}
          recipe: {steps: 1, batch_size: 2, learning_rate: 0.1}
          max_new_tokens: 2
          seeds: [0]
"""


@pytest.fixture
def plan(command, monkeypatch):
    monkeypatch.delenv("UV_RUN_RECURSION_DEPTH", raising=False)

    def run(*options):
        code, output = command(main, "plan", "--no-check", *options)
        assert code == 0, output
        return output

    return run


def commands_in(output):
    return [shlex.split(line) for line in output.splitlines() if " reproduce " in line]


def test_rows_and_seeds_narrow_the_plan(plan, command):
    table = "pos2distill", "table1", "--scale", "paper"
    row = "--row", "NQ: Mistral-7B +Pos2Distill"
    assert "6 of 6 runs" in plan(*table, *row)  # a training and its test, for three seeds
    assert "4 of 4 runs" in plan(*table, *row, "--seeds", "0,7,7")
    assert "8 of 8 runs" in plan(*table, *row, "--row", "NQ: Mistral-7B +SFT")
    code, output = command(main, "plan", *table, "--row", "NQ: Mistrel-7B")
    assert code == 1 and "did you mean 'NQ: Mistral-7B'" in output


def test_each_way_takes_only_the_rows_of_its_own_table(plan):
    output = plan("--scale", "headline", "--row", "D-AR", "--row", "RoPE, depth 2", "--seeds", "1")
    options = ["--scale", "headline", "--row"]
    assert [words[1:] for words in commands_in(output)] == [
        ["emergence-theory", "reproduce", "figure4", *options, "RoPE, depth 2", "--seeds", "1"],
        ["where-is-answer", "reproduce", "table1", *options, "D-AR", "--seeds", "1"],
        ["where-is-answer", "reproduce", "table1", *options, "D-AR", "--seeds", "1", "--stand-ins"],
    ]


def test_every_central_table_has_a_way_on_one_gpu_and_the_stand_ins_are_cheaper(plan):
    ways = plan("--scale", "paper").partition("On one GPU of 80 GB:")[2]
    hours = [float(found) for found in re.findall(r": ([\d.]+) hours", ways)]
    assert len(hours) == len(commands_in(ways)) == 7
    assert all(full > cheaper for full, cheaper in zip(hours[1::2], hours[2::2], strict=True))
    assert ways.count("offloading") == 2 and ways.count("not comparable") == 3


def test_no_way_is_offered_for_a_run_that_cannot_fit(plan):
    output = plan("lpes", "long_context", "--scale", "paper")
    assert "not every run of lmsys/vicuna-13b-v1.5-16k fits" in output and not commands_in(output)


def test_the_ways_can_be_pasted_and_do_just_what_was_planned(plan, command):
    Path("my scales").mkdir()
    Path("my scales/own.yaml").write_text(CENTRAL_TABLES)
    options = "--scale", "my scales/own.yaml", "--results", "out", "--gpus-per-node", 1
    options += "--row", "Pos2Distill", "--row", "LPES", "--row", "D-AR", "--seeds", "3"
    ways = commands_in(plan(*options))
    assert len(ways) == 6
    for program, *words in ways:
        code, output = command(main, *words)
        assert program == "position-bias" and code == 0, output
    assert "0 of 6 runs" in plan(*options) and "0 of 6 runs" in plan(*options, "--stand-ins")
    assert len(list(Path("out/runs").glob("*/record.json"))) == 12
    assert len(list(Path("out/runs").glob("*/model/adapter"))) == 2

    tables = list(Path("out/own-stand-ins").glob("*/*.csv"))
    assert len(tables) == 3
    for table in tables:
        assert any(row["seeds"] == "1" for row in csv.DictReader(table.read_text().splitlines()))


@pytest.mark.parametrize("package", ["emergence_theory", "lpes", "pos2distill", "where_is_answer"])
def test_a_rehearsal_gives_the_cells_of_the_real_run(tmp_path, package):
    (tmp_path / "own.yaml").write_text(CENTRAL_TABLES)
    (table,) = load_scale(str(tmp_path / "own.yaml")).plan(package).tables
    row, (run,) = next(iter(table.rows.items()))
    store = RunStore(tmp_path)
    store.complete([run])
    real = store.record(run)
    rehearsed = real.model_copy(update={"result": run.procedure.rehearsal(run.settings)})

    def sizes(record):
        cells = (cell for cell in table.cells({row: [record]}) if cell.metric != "perplexity")
        return {(cell.column, cell.metric): cell.n for cell in cells}

    assert sizes(real) == sizes(rehearsed) != {}


def test_a_package_without_stand_ins_says_so(command):
    code, output = command(main, "emergence-theory", "reproduce", "--scale", "smoke", "--stand-ins")
    assert code == 1 and "no cheaper stand-in" in output

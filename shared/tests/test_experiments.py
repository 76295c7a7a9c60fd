"""Keys, the store, publishing and `posbias diff`, on a made-up paper."""

import csv
import importlib
import json
import re
import shutil
import sys
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path
from types import SimpleNamespace

import pytest

from posbias.cli.main import main
from posbias.cli.reproduce import reproduce_command
from posbias.evaluation.work import Work
from posbias.experiments.runs import code_digest as digests
from posbias.experiments.runs.run import Compute, Procedure, Run
from posbias.experiments.runs.store import RunStore
from posbias.experiments.runs.workers import plain_subject
from posbias.experiments.tables import published, scales
from posbias.models.interface import Source
from posbias.models.subject import Subject
from posbias.reports.text_tables import to_csv, to_latex, to_markdown

HOSTILE = "=1+1 <script>{name} 5% a_b $x^$"
FILES = {
    "__init__.py": "",
    "plots.py": "COLOUR = 1",
    "method.py": "def measure(level):\n    return level",
    "worker.py": """
from posbias.experiments.runs.run import Outcome
CALLS = []
def work(tasks):
    from toy.method import measure
    for task in tasks:
        CALLS.append((task.settings.level, task.seed))
        yield Outcome(task, {"value": measure(task.settings.level)}, 0.1, "cpu")
""",
    "reference.csv": f"table,row,column,metric,value,origin\none,{HOSTILE},c,m,1.0,printed\n"
    "two,b,c,m,9.0,printed\nthree,a,c,m,5.0,printed\n",
    "paper.py": f"""
from pathlib import Path
from posbias.experiments.tables.declarations import *
from posbias.experiments.runs.run import Procedure
from posbias.evaluation.intervals import Estimate
class Level(Settings):
    level: int = 1
class Config(Level):
    only: list[str] | None = None
WORK = Procedure("toy", "toy.worker:work", Level)
def cells(evidence):
    for row, found in evidence.items():
        value = Estimate(found[0].result["value"])
        yield Cell(row, "c", "m", value, 9, len(found), Noise(0.01, 0.01, 0, 1, 1))
def plan(config, data):
    runs = lambda level: [Run(WORK, Level(level=level), 0, "job")]
    rows = {{"one": {{{HOSTILE!r}: runs(1)}}, "two": {{"a": runs(1), "b": runs(2)}}}}
    chart = Chart("bars", "", "")
    tables = [Table(name=n, title=n, rows=r, cells=cells, chart=chart) for n, r in rows.items()]
    return Plan(tables=tables).only(config.only)
PAPER = Paper(package="toy", title="Toy", citation="", claims=[Claim("It works.")],
    reference=Path(__file__).with_name("reference.csv"), config=Config, plan=plan)
""",
}
SCALE = ("--scale", "own.yaml")


@pytest.fixture
def calls(command, tmp_path, monkeypatch):
    """Installs the paper, and gives the (level, seed) of each run that is made."""
    (tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (tmp_path / "toy" / name).write_text(text)
    Path("own.yaml").write_text("description: A test.\ntoy:\n  level: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    entry = EntryPoint("toy", "toy.paper:PAPER", "posbias.papers")
    monkeypatch.setattr(scales, "study_entries", lambda: {"toy": entry})
    yield __import__("toy.worker").worker.CALLS
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    forget_code()


def forget_code():
    digests._digest.cache_clear()


def reproduce(table=None, **options):
    reproduce_command("toy")(table, scale="own.yaml", **options)


def cells(folder):
    return list(csv.DictReader(Path(folder, "cells.csv").read_text().splitlines()))


def test_a_run_that_two_tables_use_happens_once_and_a_new_seed_reuses_the_others(calls):
    reproduce()
    reproduce()
    assert calls == [(1, 0), (2, 0)]
    reproduce("two", row=["b"], seeds="0,1")
    assert calls[2:] == [(2, 1)]


@pytest.mark.parametrize(
    ("file", "text", "reruns"),
    [
        ("plots.py", "COLOUR = 2", 0),
        ("method.py", 'def measure( level ):\n    """Words."""\n    return level  # more', 0),
        ("method.py", "def measure(level):\n    return level + 0", 2),
    ],
)
def test_only_an_edit_to_code_that_a_run_reaches_reruns_it(calls, file, text, reruns):
    reproduce()
    Path("toy", file).write_text(text)
    forget_code()
    reproduce()
    assert len(calls) == 2 + reruns


def test_diff_has_a_row_for_every_paper_value_and_fails_only_when_strict(calls, command):
    code, output = command(main, "diff", *SCALE, "--strict")
    assert (code, "nothing was compared" in output) == (1, True)
    reproduce("one")
    assert command(main, "diff", *SCALE, "--strict")[0] == 0
    verdicts = [cell["verdict"] for cell in cells("results/own")]
    assert verdicts == ["matches", "not run", "no paper value", "not run"]
    reproduce()
    assert command(main, "diff", *SCALE, "--strict")[0] == 1
    assert cells("results/own")[1]["verdict"] == "differs"
    assert command(main, "diff", *SCALE)[0] == 0
    claims = Path("results/own/claims.csv").read_text()
    assert claims.splitlines()[1:] == ["toy,1,,,,not run,,,,It works."]


def test_publishing_adds_up_across_machines_and_never_stands_in_for_a_run(calls, command):
    reproduce("one", results=Path("here"))
    reproduce("two", row=["b"], results=Path("there"))
    reproduce("one", seeds="7", results=Path("there"))
    for source in ("here", "there", "here"):
        assert command(main, "publish", *SCALE, "--from", source)[0] == 0
    assert [cell["seeds"] for cell in cells("results/published/own")] == ["2", "1", "2", ""]
    summary = Path("results/published/own/summary.txt").read_text()
    assert "(2 of 2 runs, and 1 with other seeds)" in summary
    assert Path("results/published/own/toy/two.pdf").read_bytes().startswith(b"%PDF")
    command(main, "diff", *SCALE)
    assert {cell["verdict"] for cell in cells("results/own")} == {"not run"}


def test_publishing_redraws_with_no_runs_and_gives_the_tally(calls, command):
    assert "no published run" in command(main, "publish", *SCALE, "--redraw")[1]
    reproduce(results=Path("there"))
    command(main, "publish", *SCALE, "--from", "there")
    drawn = {p: p.read_bytes() for p in Path("results/published").rglob("*.*")}
    for path in (path for path in drawn if "runs" not in path.parts):
        path.unlink()
    code, output = command(main, "publish", *SCALE, "--redraw")
    assert {path: path.read_bytes() for path in drawn} == drawn
    assert (code, "values: compared under the paper's protocol 2 (" in output) == (0, True)
    assert "(matches 1, differs 1)" in Path("results/published/report.html").read_text()


def test_an_unfinished_table_publishes_its_finished_rows_and_the_claims_that_they_decide(
    calls, command, monkeypatch
):
    paper = importlib.import_module("toy.paper")

    def parts(tables):
        for row in tables.rows("two"):
            effect = paper.Estimate(2, 1, 3) if row.records else None
            yield paper.Part("above zero", effect, subject=row.name)

    monkeypatch.setattr(paper, "PAPER", replace(paper.PAPER, claims=[paper.Claim("Up.", parts)]))
    reproduce("two", row=["b"])
    assert "1 tests, each on one model and data set: holds 1" in command(main, "publish", *SCALE)[1]
    folder = Path("results/published/own")
    table, claims = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("toy/two.csv", "claims.csv")
    )
    assert [(cell["row"], cell["value"]) for cell in table] == [("b", "2")]
    assert {row["subject"]: row["verdict"] for row in claims} == {"a": "not run", "b": "holds"}
    assert not (folder / "toy/one.csv").exists()


def published_files():
    return {path for path in Path("results/published/own").rglob("*") if path.is_file()}


def test_a_table_that_the_scale_loses_is_unpublished_until_it_comes_back(calls, command):
    reproduce(results=Path("there"))
    command(main, "publish", *SCALE, "--from", "there")
    Path("results/published/own/toy/notes.md").write_text("Mine")
    before, scale = published_files(), Path("own.yaml").read_text()
    Path("own.yaml").write_text(f"{scale}  only: [one]\n")
    code, output = command(main, "publish", *SCALE, "--redraw")
    gone = sorted(path.suffix for path in before - published_files())
    assert (code, gone) == (0, [".csv", ".json", ".md", ".pdf", ".svg", ".tex"]), output
    assert "moved to results/runs/dropped-*: 1" in output and "own/toy/two.*" in output

    Path("own.yaml").write_text(scale)
    assert "Added 1 runs" in command(main, "publish", *SCALE)[1]
    assert published_files() == before
    reproduce("two", row=["b"])
    assert calls == [(1, 0), (2, 0), (2, 0)]


@pytest.mark.parametrize(
    "cause", ["no section for it", "not installed", "cannot read", "not the built-in scale"]
)
def test_what_this_machine_cannot_plan_stays_published_and_is_named(
    calls, command, monkeypatch, cause
):
    reproduce()
    command(main, "publish", *SCALE)
    runs = Path("results/published/own/runs")
    if cause == "no section for it":
        Path("own.yaml").write_text("description: A test.\n")
    elif cause == "not installed":
        shutil.copytree(runs / "toy", runs / "other")
        for path in runs.glob("other/*"):
            path.write_text(path.read_text().replace('"toy"', '"other"'))
    elif cause == "cannot read":
        text = next(runs.glob("toy/*")).read_text()
        (runs / "toy/newer.json").write_text(text.replace('"level"', '"newer"'))
    else:
        monkeypatch.setattr(published, "scale_names", lambda: ["own"])
        Path("own.yaml").write_text("description: A test.\ntoy: {only: [one]}\n")
    before = published_files()
    code, output = command(main, "publish", *SCALE, "--redraw")
    assert (code, published_files()) == (0, before), output
    assert re.search(f"Undeclared runs of \\w+ that are kept, since .*{cause}", output)


def test_only_a_published_report_links_to_its_figures(calls, command):
    def links(folder):
        page = Path(folder, "report.html").read_text()
        found = re.findall(r'<img alt="(?:one|two)" src="([^":]*)', page)
        assert all(Path(folder, link).is_file() for link in found if link != "data")
        assert "img-src data: 'self' file:;" in page
        return found

    reproduce("one")
    reproduce("two")
    command(main, "diff", *SCALE)
    assert links("results/own") == ["data", "data"]
    command(main, "publish", *SCALE)
    assert links("results/published/own") == ["toy/one.svg", "toy/two.svg"]


def test_diff_takes_the_folder_of_another_commit(calls, command):
    reproduce(results=Path("there"))
    command(main, "publish", *SCALE, "--from", "there")
    Path("toy", "method.py").write_text("def measure(level):\n    return level + 0")
    forget_code()
    for folder in ("there", "there/own", "results/published/own"):
        assert command(main, "diff", folder, *SCALE, "--out", "out")[0] == 0
        assert [cell["verdict"] for cell in cells("out")][:2] == ["matches", "differs"]
    assert command(main, "diff", "there", "there/own", *SCALE, "--out", "out", "--strict")[0] == 0
    assert [cell["verdict"] for cell in cells("out")] == ["matches"] * 3
    assert not Path("out/claims.csv").exists()


def test_unpublished_skips_just_the_published_settings_and_seeds(calls, command):
    reproduce("one", results=Path("there"))
    command(main, "publish", *SCALE, "--from", "there")
    reproduce(seeds="0,1", unpublished=True, results=Path("fresh"))
    assert calls == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert "Added 3 runs" in command(main, "publish", *SCALE, "--from", "fresh")[1]
    reproduce(seeds="0,1", unpublished=True)
    assert len(calls) == 4


def test_diff_says_how_a_run_stands_to_the_published_one(calls, command):
    reproduce()
    assert "None of these values has been published" in command(main, "diff", *SCALE)[1]
    command(main, "publish", *SCALE)
    assert "Against the published run: equal 3;" in command(main, "diff", *SCALE)[1]
    path = Path("results/published/own/cells.csv")
    path.write_text(path.read_text().replace("b,c,m,2,", "b,c,m,7,"))
    assert "equal 2, no interval 1;" in command(main, "diff", *SCALE)[1]
    assert "toy,two,b,c,m,2,7," in Path("results/own/published.csv").read_text()


def test_a_published_run_still_counts_after_its_settings_gain_a_field(calls, command, monkeypatch):
    reproduce()
    command(main, "publish", *SCALE)
    paper = sys.modules["toy.paper"]

    class Wider(paper.Level):
        added: bool = False

    monkeypatch.setattr(paper, "Level", Wider)
    monkeypatch.setattr(paper, "WORK", replace(paper.WORK, settings=Wider))
    before = cells("results/published/own")
    assert "Added 0 runs" in command(main, "publish", *SCALE)[1]
    assert cells("results/published/own") == before


def test_a_record_from_a_later_release_is_refused(calls, command):
    reproduce("one")
    [path] = Path("results/runs").glob("*/record.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    assert "record.json: has format version 99" in command(main, "diff", *SCALE)[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "description: x\ntoy:\n\n  levle: 1",
            "line 4: unknown key 'levle'; did you mean 'level'?",
        ),
        ("description: x\ntoys: {}", "line 2: unknown key 'toys'; did you mean 'toy'?"),
        ("description: x\ntoy:\n  level: high", "line 3: toy.level: Input should be a valid int"),
        ("description: x\ntoy: [1", "line 2: not valid YAML"),
        (
            "description: x\ntoy: {}\ntoy: {}",
            "line 3: not valid YAML: the key 'toy' is given twice",
        ),
    ],
)
def test_a_bad_config_is_named_by_line_and_key(calls, command, text, message):
    Path("own.yaml").write_text(text)
    code, output = command(main, "diff", *SCALE)
    assert code == 1
    assert f"own.yaml, {message}" in output


def test_a_label_stays_text_in_the_report(calls, command):
    reproduce()
    command(main, "diff", *SCALE)
    page = Path("results/own/report.html").read_text()
    assert "=1+1 &lt;script&gt;{name} 5% a_b $x^$" in page
    assert "<script" not in page
    assert cells("results/own")[0]["row"] == f"'{HOSTILE}"


def test_a_label_stays_text_in_each_kind_of_table():
    assert to_csv(["a", "b"], [{"a": "=1+1", "b": -0.5}]) == "a,b\n'=1+1,-0.5\n"
    grid = [["head"], [HOSTILE + "|"]]
    assert r"| =1+1 \<script\>{name} 5% a\_b \$x^\$\| |" in to_markdown("t", [grid])
    expected = r"=1+1 \textless{}script\textgreater{}\{name\} 5\% a\_b \$x\textasciicircum{}\$"
    assert expected in to_latex("t", [grid])


def test_a_run_gets_what_it_needs_first_and_is_made_anew_with_it(calls, tmp_path):
    from toy.paper import WORK, Level

    (tmp_path / "toy" / "later.py").write_text(
        "from posbias.experiments.runs.run import Outcome\n"
        "def work(tasks):\n"
        "    for task in tasks:\n"
        "        yield Outcome(task, {'value': 10 * task.needs[0].result['value']}, 0, 'cpu')\n"
    )
    importlib.invalidate_caches()
    later, store = Procedure("later", "toy.later:work", Level), RunStore(tmp_path)

    def second():
        return Run(later, Level(level=3), 0, "job", needs=(Run(WORK, Level(level=3), 0, "job"),))

    store.complete([second(), second().seeded(1), *second().needs])
    assert (calls, store.record(second()).result) == ([(3, 0), (3, 1)], {"value": 30})
    (tmp_path / "toy" / "method.py").write_text("def measure(level):\n    return -level")
    forget_code()
    assert store.record(second()) is None


def test_a_missing_run_is_looked_for_without_reading_the_records_of_others(calls):
    reproduce("one")
    [path] = Path("results/runs").glob("*/record.json")
    path.write_text(path.read_text()[:50])
    from toy.paper import WORK, Level

    assert RunStore(Path("results")).record(Run(WORK, Level(level=5), 0, "job")) is None


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_only_a_gpu_keeps_room_for_a_runs_cache(device, monkeypatch):
    monkeypatch.setattr(Subject, "device", SimpleNamespace(type=device))
    work = Work(model="vicuna-7b-v1.5", longest=1000)
    subject = plain_subject(Source(model=work.model), Compute(work=work))
    assert (subject.cache_bytes > 1e8) == (device == "cuda")

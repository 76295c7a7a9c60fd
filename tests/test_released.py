"""What a release offered and what its users stored, under today's code. See released/make.py."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import AutoModelForCausalLM, AutoTokenizer

import lpes
import position_bias
from emergence_theory.network import training
from posbias.errors import InputError
from posbias.experiments.runs.costs import Speed
from posbias.experiments.runs.migrations.format_1 import upgraded
from posbias.experiments.runs.migrations.format_2 import without_removed_fields
from posbias.experiments.tables.scales import load_scale

from .released import surface

RELEASED = Path(__file__).with_name("released")
# Intervals and verdicts may be corrected, and times differ.
UNSTABLE = ("low", "high", "verdict", "seconds", "gain_")
GUARDED = ("guarded", "exact_match", "f1")  # a user's samples are graded again, by whole words


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack("0.1.0.tar.xz", tmp_path_factory.mktemp("released"))


def unpack(name, folder):
    with tarfile.open(RELEASED / name) as archive:
        archive.extractall(folder, filter="data")
    for notes in folder.glob("cures/*/*.json"):
        notes.write_text(notes.read_text().replace("/released", str(folder)))
    return folder


@pytest.fixture(scope="module")
def release(unpacked):
    return json.loads((unpacked / "release.json").read_text())


@pytest.fixture
def call(unpacked, command, monkeypatch):
    """Run a command line in a copy of the released folders. Gives the work that it did."""
    shutil.copytree(unpacked, Path(), dirs_exist_ok=True)
    # A forecast times a random model, which repeats no work.
    monkeypatch.setattr("position_bias.forecast._measured", lambda *_: Speed())

    def run(line):
        script, *arguments = line.split()
        work = Counter()

        def count_pass(module, _):
            # A RoPE method is first tried on a miniature, whose vocabulary has 16 tokens.
            work["passes"] += isinstance(module, torch.nn.Embedding) and module.num_embeddings > 16

        def count_step(*_):
            work["steps"] += 1

        with (
            register_module_forward_pre_hook(count_pass),
            register_optimizer_step_post_hook(count_step),
        ):
            code, output = command(resolve_name(f"{surface.SCRIPTS[script]}:main"), *arguments)
        assert code == 0, output
        return +work

    return run


def records(path):
    lines = Path(path).read_text().splitlines()
    return list(csv.DictReader(lines) if Path(path).suffix == ".csv" else map(json.loads, lines))


def assert_same_values(path, released):
    """Today's file may have further columns."""

    def value(field):
        try:
            return pytest.approx(float(field), rel=1e-3, abs=1e-3)
        except (TypeError, ValueError):
            return None

    ours, theirs = records(path), records(released)
    assert len(ours) == len(theirs) > 0, path
    unstable = UNSTABLE + GUARDED * (Path(path).name == "samples.jsonl")
    for new, old in zip(ours, theirs, strict=True):
        for name in (name for name in old if not name.startswith(unstable)):
            assert new[name] == old[name] or float(new[name]) == value(old[name]), (path, name)


def assert_nothing_lost(folder, released, pattern):
    """A file may have moved, as into earlier/."""
    kept = {path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
    stored = [path for path in released.glob(pattern) if path.is_file()]
    assert stored and [path for path in stored if path.read_bytes() not in kept] == []


RESULT_FILES = {
    "probe": ["summary.csv", "samples.jsonl"],
    "probe-file": ["summary.csv", "samples.jsonl"],
    "prompts": ["prompts.jsonl"],
    "search": ["summary.csv", "curve.csv", "history.csv", "after/samples.jsonl"],
    "distilled": ["summary.csv", "loss.csv", "after/samples.jsonl"],
    "paraphrases": ["more.jsonl"],
    "taught": ["summary.csv", "loss.csv", "responses.csv"],
    "prediction": ["prediction.csv"],
}


@pytest.mark.parametrize("folder", RESULT_FILES)
def test_a_finished_folder_gives_its_results_with_no_new_work(
    call, release, unpacked, folder, monkeypatch
):
    # That release did not check a trained model's other abilities, so this much is new work.
    monkeypatch.setattr(
        "posbias.reports.other_abilities._ask", lambda _, questions, __: (1.0, questions)
    )
    work = call(release["called"][folder])
    if folder == "taught":  # likelihoods are not stored, so the journal shows the answers' reuse
        assert not work["steps"]
        assert_nothing_lost(folder, unpacked / folder, "answers.jsonl")
    else:
        assert not work
    for name in RESULT_FILES[folder]:
        assert_same_values(Path(folder, name), unpacked / folder / name)


@pytest.mark.parametrize("folder", ["distilled", "taught"])
def test_a_stopped_training_takes_only_its_last_steps(call, release, unpacked, folder):
    assert call(release["called"][f"{folder}-stopped"])["steps"] == 2
    assert_same_values(f"{folder}-stopped/loss.csv", unpacked / folder / "loss.csv")
    weights = (load_file(f"{n}/model/model.safetensors") for n in (f"{folder}-stopped", folder))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-3)


def test_a_stopped_search_scores_only_what_is_left(call, release, unpacked):
    call(release["called"]["search-stopped"])
    for name in RESULT_FILES["search"]:
        assert_same_values(Path("search-stopped", name), unpacked / "search" / name)
    keys = ([m["key"] for m in records(f"{n}/marks.jsonl")] for n in ("search-stopped", "search"))
    assert sorted(next(keys)) == sorted(next(keys))


@pytest.mark.parametrize(
    ("folder", "log", "result"),
    [
        ("probe", "samples.jsonl", "samples.jsonl"),
        ("paraphrases", "more.jsonl.responses", "more.jsonl"),
    ],
)
def test_a_stopped_command_keeps_its_stored_response(call, release, folder, log, result):
    """No model would give the marked response, so it can only come from the log."""
    stopped = Path(f"{folder}-stopped")
    (stored,) = records(stopped / log)
    holder, field = (stored, "response") if folder == "probe" else (stored["value"], 0)
    holder[field] = "Stored"
    (stopped / log).write_text(json.dumps(stored) + "\n")
    call(release["called"][stopped.name])
    marked, *others = records(stopped / result)
    assert "Stored" in json.dumps(marked)
    for new, old in zip(others, records(Path(folder, result))[1:], strict=True):
        assert new.items() >= old.items()


@pytest.mark.parametrize("folder", ["compared", "compared-stopped"])
def test_a_comparison_finishes_and_loses_nothing(call, release, unpacked, folder):
    line = release["called"][folder]  # by default it would also try the cures added since
    work = call(line if "--methods" in line else f"{line} --methods {','.join(release['cures'])}")
    assert not work or folder == "compared-stopped"
    for pattern in ("runs/*/record.json", "runs/*/samples.jsonl", "runs/*/model/*"):
        assert_nothing_lost(folder, unpacked / folder, pattern)
    released = {row["method"]: row for row in records(unpacked / "compared/cures.csv")}
    rows = records(f"{folder}/cures.csv")
    assert len(rows) == (len(released) if folder == "compared" else 3)
    for row in rows:
        for name in ("mean", "worst"):
            assert float(row[name]) == float(released[row["method"]][name]), row
    if folder == "compared":
        assert_nothing_lost(folder, unpacked / folder, "cures.csv")


def measured(cells):
    """The values in a `cells.csv`, by their address."""
    names = "package", "table", "row", "column", "metric"
    return {tuple(map(c.get, names)): float(c["value"]) for c in records(cells) if c["value"]}


# A run's key covers its code, so `reproduce` may make a released run again.
def test_reproduce_finishes_and_gives_the_released_values(call, release, unpacked):
    for line in (*release["reproducing"], release["called"]["results-stopped"]):
        call(line)
    call("posbias diff --scale own.yaml")
    released, today = (measured(f / "results/own/cells.csv") for f in (unpacked, Path()))
    released = {at: value for at, value in released.items() if at[-1] != "time"}
    assert len({package for package, *_ in released}) == 5
    assert {at: today.get(at) for at in released} == pytest.approx(released, rel=1e-3, abs=1e-3)
    table = "own/where_is_answer/table1.csv"
    assert measured(f"results-stopped/{table}") == measured(f"results/{table}")
    for folder in ("results", "results-stopped"):
        assert_nothing_lost(folder, unpacked / folder, "runs/*/**/*")


@pytest.mark.parametrize("removed", ["runs", "published"])
def test_released_runs_are_published_with_their_values(call, unpacked, removed):
    shutil.rmtree(Path("results", removed))
    assert not call("posbias publish --scale own.yaml")
    released, today = (measured(f / "results/published/own/cells.csv") for f in (unpacked, Path()))
    assert {at: today.get(at) for at in released} == pytest.approx(released)


def test_a_network_goes_on_from_its_last_step(call, release, unpacked, monkeypatch):
    """Its key covers the code that trains it. An edit there needs a way to find the old folder."""
    spans, advance = [], training.advance
    monkeypatch.setattr(training, "advance", lambda *a: spans.append(a[-2:]) or advance(*a))
    call(release["called"]["network"])
    assert_same_values("network/gaps.csv", unpacked / "network/gaps.csv")
    call(release["called"]["network-stopped"])
    assert spans == [(2000, 2001)]
    before, after = (
        records(next(Path(folder).glob("runs/*/record.json")))[0]["result"]["history"][-1]["loss"]
        for folder in ("network", "network-stopped")
    )
    assert after < before < 3.4  # an untrained network has ln 32 = 3.47


def test_every_cure_and_trained_model_loads(release, unpacked):
    assert len(release["cures"]) == 8
    for method, logits in release["cures"].items():
        model, tokenizer = position_bias.load(unpacked / "cures" / method, device="cpu")
        assert surface.logits(model) == pytest.approx(logits, abs=1e-4), method
        assert tokenizer("a").input_ids == [0, 66]
    for folder in ("distilled/model", "taught/model"):
        assert AutoTokenizer.from_pretrained(unpacked / folder).chat_template
        with pytest.raises(InputError, match="made for another model"):
            other = AutoModelForCausalLM.from_pretrained(unpacked / folder)
            other.get_input_embeddings().weight.data.neg_()
            lpes.apply(other, unpacked / "search/scales.json")


def test_the_documented_functions_give_what_they_gave(release, unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
    today = surface.function_results()
    for name, values in release["function_results"].items():
        assert today[name] == pytest.approx(values, abs=1e-4), name


def test_every_way_to_call_a_public_function_or_class_remains(release):
    for name, today in surface.signatures().items():
        released = release["signatures"][name]
        old, new = ([n for n, positional, _ in p if positional] for p in (released, today))
        assert new[: len(old)] == old, name
        assert {n for n, *_ in released} <= {n for n, *_ in today}, name
        old, new = ({n for n, _, needed in p if needed} for p in (released, today))
        assert new <= old, name


def test_every_command_and_option_remains_with_its_default(release):
    commands = surface.commands()
    for command, released in release["commands"].items():
        today = commands[command]
        assert not any(today[flag]["required"] for flag in today.keys() - released), command
        for flag, old in released.items():
            new, where = today[flag], f"{command} {flag}"
            # The size of a pass changes no result, and the changelog has the steps for the others.
            changed = ["--micro-batch", "--api-key-env"]
            if command.endswith(("pos2distill train", "compare")):
                changed += ["--questions", "--epochs"]
            has_changed = flag in changed and not new["default"]
            default = None if has_changed else old["default"]
            assert (new["default"], new["is_flag"]) == (default, old["is_flag"]), where
            assert new["required"] <= old["required"] and new["repeats"] >= old["repeats"], where
            assert not new["choices"] or set() < set(old["choices"]) <= set(new["choices"]), where


def identities(runs):
    return {(run.procedure.name, run.settings.model_dump_json(), run.seed) for run in runs}


@pytest.mark.parametrize("file", ["smoke.yaml", "quick.yaml", "small.yaml", "paper.yaml"])
def test_a_released_scale_declares_the_same_runs_and_rows(release, unpacked, file):
    scale = load_scale(str(unpacked / "scales" / file))
    for package, released in release["scales"][file].items():
        plan = scale.plan(package)
        rows = {
            (name, row): runs
            for name, output in plan.outputs.items()
            for row, runs in output.rows.items()
        }
        added = {key for key in rows if key[0] == "long_context" and key[1].endswith("MoICE")}
        kept = {n: [r for r in o.rows if (n, r) not in added] for n, o in plan.outputs.items()}
        assert kept == released["rows"]
        kinds = {run.procedure.name: run.procedure.settings for run in plan.runs}
        then = {
            (
                run["procedure"],
                kinds[run["procedure"]](
                    **without_removed_fields(run["settings"])
                ).model_dump_json(),
                seed,
            )
            for name, settings, seed in released["runs"]
            for run in [upgraded({"procedure": name, "settings": settings})]
        }
        of_added = [run for key in added for test in rows[key] for run in (test, *test.needs)]
        assert identities(plan.runs) == then | identities(of_added)


COINS = """description: Somebody else's paper.
coins:
  coins: {fair: {heads: 50}, bent: {heads: 90}}
  sweep: {model: "tiny:llama:1", items: 3, limit: 2, max_new_tokens: 2}
"""
USE_COINS = """
import coins
from posbias.cli import main
for app, line in [(main.app, "plan"), (coins.app, "reproduce"), (main.app, "diff")]:
    app([line, "--scale", "own.yaml"], standalone_mode=False)
"""


def test_a_paper_from_outside_still_runs(tmp_path):
    """In a process of its own, since the installed papers are looked up once."""
    (tmp_path / "own.yaml").write_text(COINS)
    path = os.pathsep.join([str(RELEASED / "outside_paper"), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", USE_COINS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "5 of 5 runs are left" in done.stdout, done.stderr

    results = tmp_path / "results/own"
    cells = [cell for cell in records(results / "cells.csv") if cell["package"] == "coins"]
    found = [(c["row"], float(c["value"]), c["verdict"]) for c in cells if c["table"] == "heads"]
    assert found == [("fair", 50, "matches"), ("bent", 90, "differs")]
    assert [cell["column"] for cell in cells if cell["table"] == "sweep"] == ["1", "2", "3"]
    claims = [claim for claim in records(results / "claims.csv") if claim["package"] == "coins"]
    assert [(float(c["effect"]), c["verdict"]) for c in claims] == [(40, "holds"), (-40, "fails")]
    assert len(records(results / "coins/tosses.csv")) == 100
    assert "On bent coins" in (results / "report.html").read_text()

"""The runs that release 68cc251 left, finished and stopped, under today's keys."""

import os
import shutil
from pathlib import Path

import pytest

import position_bias
from posbias.experiments.runs import run as runs
from posbias.experiments.runs.migrations import released_folders
from posbias.experiments.runs.migrations.released_keys import released_key
from posbias.experiments.runs.provenance import provenance
from posbias.experiments.runs.store import RunStore
from posbias.experiments.tables.scales import load_scale
from posbias.files import write_json
from position_bias.methods import Config, declare

from .released import surface
from .test_released import assert_nothing_lost, call, measured, records, release, unpack

__all__ = ["call", "release"]  # fixtures


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack("68cc251.tar.xz", tmp_path_factory.mktemp("released"))


def test_every_released_key_can_be_worked_out(release, unpacked, monkeypatch):
    """After a change to any settings' fields, `released_keys.py` must learn of it."""
    monkeypatch.setattr(runs.Run, "inputs", {})
    scales = (load_scale(str(path)) for path in (unpacked / "scales").iterdir())
    plans = (plan for scale in scales for plan in scale.plans.values())
    assert {released_key(run) for plan in plans for run in plan.runs} >= set(release["keys"])


def test_finished_runs_are_found_and_give_their_values(call, release, unpacked):
    assert not any(call(line) for line in release["reproducing"])
    call("posbias diff --scale own.yaml")
    released, today = (measured(f / "results/own/cells.csv") for f in (unpacked, Path()))
    assert {at: today.get(at) for at in released} == pytest.approx(released)
    assert_nothing_lost("results", unpacked / "results", "runs/*/**/*")


def test_a_released_run_does_not_outlive_an_edit_or_a_new_core(call, release, monkeypatch):
    line = release["reproducing"][3]
    shutil.copytree("results", "copy")
    assert not call(line)
    monkeypatch.setattr(runs, "method_digest", lambda module: "edited")
    assert call(line)["steps"] == 3
    monkeypatch.setattr(released_folders, "CORE_VERSION", 2)
    assert call(line.replace("--results results", "--results copy"))["steps"] == 3


def test_a_folder_that_cannot_be_changed_is_read_as_it_is(call, unpacked, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "rename", refuse)
    call("posbias diff --scale own.yaml")
    released, today = (measured(f / "results/own/cells.csv") for f in (unpacked, Path()))
    assert released.keys() <= today.keys()


def test_a_stopped_run_takes_only_its_last_step(call, release):
    assert call(release["called"]["results-stopped"])["steps"] == 1
    table = "own/where_is_answer/table1.csv"
    assert measured(f"results-stopped/{table}") == measured(f"results/{table}")


@pytest.mark.parametrize("folder", ["compared", "compared-stopped"])
def test_a_comparison_goes_on_with_no_repeated_training(call, release, unpacked, folder):
    line = release["called"][folder]
    work = call(line if "--methods" in line else f"{line} --methods {','.join(release['cures'])}")
    assert not work["steps"]
    assert not work or folder == "compared-stopped"
    released = {row["method"]: row["mean"] for row in records(unpacked / "compared/cures.csv")}
    today = {row["method"]: row["mean"] for row in records(f"{folder}/cures.csv")}
    assert len(today) > 2 and today.items() <= released.items()


def test_a_comparison_without_training_keeps_its_questions(call, release):
    line = release["called"]["compared"].partition(" --methods")[0]
    assert not call(f"{line} --methods pi")


def test_every_cure_loads(release, unpacked):
    for method, logits in release["cures"].items():
        model, _ = position_bias.load(unpacked / "cures" / method, device="cpu")
        assert surface.logits(model) == pytest.approx(logits, abs=1e-4), method


def test_a_cure_that_was_tested_under_another_seed_is_found(tmp_path, monkeypatch):
    """The release had a kind of run for that, and gave this one this key."""
    key = "7454dbfc2b341d17"
    monkeypatch.setattr(runs.Run, "inputs", {})
    run = declare(Config(task={"model": "tiny:llama"}, methods=["sft"], seed=1))["sft"].test
    stored = {
        "format": 2,
        "procedure": "posbias.cured_by_seed",
        "settings": run.settings.model_dump(mode="json", exclude={"questions_follow_seed"}),
        "seed": 1,
        "key": key,
        "inputs": {},
        "provenance": provenance("cpu", 0).model_dump(),
        "result": {},
    }
    write_json(tmp_path / "runs" / key / "record.json", stored)
    assert run.made(RunStore(tmp_path).record(run))

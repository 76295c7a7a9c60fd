"""`lpes search`, and its scales file applied to a model."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

import lpes
from lpes.cli import main
from lpes.search.devices import open_scoring
from posbias.cli.main import main as posbias_main
from posbias.errors import InputError
from posbias.experiments.runs.store import RunStore
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.rope.patch import patch_rope
from posbias.tasks.questions import split_of

SHORT = ["--items", 3, "--examples", 3, "--limit", 2, "--generations", 0, "--max-new-tokens", 3]
IDS = torch.arange(2, 40)[None]


@pytest.fixture
def search(command):
    save("model")
    return lambda *more: command(main, "search", "--model", "model", "--out", "out", *SHORT, *more)


def save(folder, seed=0):
    tiny_model("llama:6", seed=seed).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_search_writes_scales_that_apply_to_its_model_alone(search, command):
    code, output = search("--task", "kv")
    assert (code, "not shown to beat the base model" in output) == (0, True)
    stored = json.loads(Path("out/scales.json").read_text())
    assert stored["held_out"]["beats_base"] is False
    assert [float(row["scale"]) for row in rows("out/curve.csv")] == stored["scales"]
    assert len(rows("out/history.csv")) == 18
    assert [row["model"] for row in rows("out/summary.csv")] == ["base"] * 3 + ["scaled"] * 3

    model = AutoModelForCausalLM.from_pretrained("model")
    stock = model(IDS).logits
    with patch_rope(model, scales=stored["scales"]):
        expected = model(IDS).logits
    with lpes.apply(model, "out/scales.json"):
        assert torch.equal(model(IDS).logits, expected)
    assert not torch.allclose(stock, expected)
    for dtype in (torch.float16, torch.bfloat16):
        lpes.apply(model.to(dtype), Path("out/scales.json")).remove()

    with pytest.raises(InputError, match=r"scales\.json: made for another model, model\."):
        lpes.apply(tiny_model("llama:6", seed=1), "out/scales.json")
    with pytest.raises(InputError, match=r"scales\.json: 6 scales do not fit a model of 7 layers"):
        lpes.apply(tiny_model("llama:7"), "out/scales.json")
    save("other", seed=1)
    probe = [
        "probe",
        "--task",
        "kv",
        "--limit",
        1,
        "--rope-scales",
        "out/scales.json",
        "--out",
        "p",
    ]
    assert "made for another model" in command(posbias_main, *probe, "--model", "other")[1]
    assert command(posbias_main, *probe, "--model", "model")[0] == 0
    assert "holds no input" in command(posbias_main, *probe, "--model", "model", "--out", "out")[1]


def test_a_second_run_scores_nothing_and_other_weights_are_scored_anew(search):
    search("--task", "kv")
    marks, history = Path("out/marks.jsonl").read_text(), rows("out/history.csv")
    search("--task", "kv")
    assert (Path("out/marks.jsonl").read_text(), rows("out/history.csv")) == (marks, history)
    scales = Path("out/scales.json").read_text()
    save("model", seed=1)
    search("--task", "kv")
    assert rows("out/history.csv")[0]["fitness"] != history[0]["fitness"]
    assert Path("out/earlier/2/scales.json").read_text() == scales


def questions(splits):
    texts = [text for n in range(40) if split_of(text := f"<b>Who is {n}?") in splits]
    records = [
        {"question": t, "answer": f"name{n}x", "gold": f"name{n}x."} for n, t in enumerate(texts)
    ]
    Path("<i>.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return texts


def test_a_users_questions_are_tested_only_on_their_test_split(search):
    texts = questions({"train", "search", "test"})
    assert search("--data", "<i>.jsonl", "--mode", "faithful")[0] == 0
    samples = map(json.loads, Path("out/before/samples.jsonl").read_text().splitlines())
    assert {split_of(texts[int(sample["id"]) - 1]) for sample in samples} == {"test"}
    page = Path("out/report.html").read_text()
    assert "No candidate beat the base model" in page
    assert "<i>" not in page


@pytest.mark.parametrize("missing", ["search", "test"])
def test_an_empty_split_is_refused_before_the_search(search, missing):
    questions({"search", "test"} - {missing})
    code, output = search("--data", "<i>.jsonl")
    assert (code, f"none of its questions is in the {missing} split" in output) == (1, True)
    assert not Path("out/marks.jsonl").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --task kv or --data"),
        (["--task", "kv", "--range", "2"], "--range takes 2 numbers"),
        (["--task", "kv", "--range", "2,1"], "must rise"),
        (["--task", "kv", "--range", "1,1e30"], "within 0.01 to 100"),
        (["--task", "kv", "--range", "0,1"], "greater than 0"),
        (["--task", "kv", "--weights", "0,0,0"], "above 0"),
        (["--task", "kv", "--device", "cpu,nothing"], "'nothing' is not available"),
        (["--task", "kv", "--items", 900], "the model's limit is 8192"),
    ],
)
def test_bad_options_get_one_line(search, options, message):
    code, output = search(*options)
    assert (code, message in output) == (1, True)


def test_the_search_and_its_tests_are_runs_that_other_settings_build_on(search):
    assert search("--task", "kv")[0] == 0
    kinds = sorted(record.procedure for record in RunStore(Path("out")).records())
    assert kinds == ["posbias.cured", "posbias.fit", "posbias.sweep"]
    marks = Path("out/marks.jsonl").read_text()  # they hold times, so they cannot come again
    assert search("--task", "kv", "--generations", 1)[0] == 0
    assert Path("out/marks.jsonl").read_text().removeprefix(marks).count("\n") > 0
    assert Path("out/marks.jsonl").read_text().startswith(marks)


def test_a_search_takes_a_list_of_devices(search, monkeypatch):
    def on_one(subject, *more):
        given.append(subject.devices)
        return open_scoring(replace(subject, devices="cpu"), *more)

    given = []
    monkeypatch.setattr("lpes.search.run.open_scoring", on_one)
    code, output = search("--task", "kv", "--device", "cpu,cpu")
    assert (code, given[0]) == (0, "cpu,cpu"), output

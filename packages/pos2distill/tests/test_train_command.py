"""`pos2distill train`, in one process and on two ranks under torchrun."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from pos2distill import user_training
from pos2distill.cli import TrainOptions, main
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.store import RunStore
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.tasks.task import open_task
from posbias.training.fine_tuning import training_notes

IDS = torch.arange(2, 60)[None]
SHORT = ["--model", "base", "--data", "questions.jsonl", "--questions", "4", "--limit", "2"]
SHORT += ["--epochs", "1", "--batch-size", "4", "--max-new-tokens", "8", "--learning-rate", "1e-3"]
FIRST = ["--teacher-position", "1"]


@pytest.fixture
def train(command):
    """Any letter or digit is a right answer, so that even a random model can be a teacher."""
    tiny_model("llama").save_pretrained("base")
    tiny_tokenizer().save_pretrained("base")
    answers = list("bcdefghijklmnopqrstuvwxyz0123456789")
    rows = (
        {
            "question": f"Who is {n}?",
            "answers": answers,
            "gold": "g" * n,
            "distractors": ["x", "yy"],
        }
        for n in range(1, 40)
    )
    text = "\n".join(map(json.dumps, rows))
    Path("questions.jsonl").write_text(text)
    Path("wrong.jsonl").write_text(text.replace(json.dumps(answers), '["never"]'))
    return lambda *more: command(main, "train", *SHORT, "--out", "out", *more)


def logits(folder):
    return AutoModelForCausalLM.from_pretrained(folder)(IDS).logits


def test_a_model_is_trained_once_and_never_lost(train):
    code, output = train(*FIRST)
    assert (code, "not shown to beat the base model" in output) == (0, True)
    assert AutoTokenizer.from_pretrained("out/model").chat_template
    assert len(Path("out/loss.csv").read_text().splitlines()) == 1 + 3
    found = json.loads(Path("out/result.json").read_text())["other_abilities"]["perplexity"]
    assert found["base"] != found["trained"]
    for report in (output, Path("out/report.html").read_text()):
        assert f"other text went from {found['base']:.1f} to {found['trained']:.1f}" in report
    first = logits("out/model")
    assert "Training" not in train(*FIRST, "--limit", 3, "--micro-batch", 2)[1]
    assert "too few to learn" in train(*FIRST, "--data", "wrong.jsonl")[1]
    assert torch.equal(logits("out/model"), first)
    assert "Training" in train(*FIRST, "--seed", 1)[1]
    assert torch.equal(logits("out/earlier/1/model"), first)
    assert not torch.equal(logits("out/model"), first)


def test_a_stopped_fit_leaves_its_work_for_other_settings_of_the_same_weights(train, monkeypatch):
    def too_large(*_, **__):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr("pos2distill.training.fine_tune", too_large)
        assert "ran out of memory" in train(*FIRST, "--micro-batch", 4)[1]
    assert list(Path("out").glob("work/*/teacher.jsonl"))

    monkeypatch.setattr("pos2distill.r1.prepare.load_model", None)  # the teacher is not asked again
    code, output = train(*FIRST, "--micro-batch", 2)
    assert code == 0, output
    kinds = sorted(record.procedure for record in RunStore(Path("out")).records())
    assert kinds == ["posbias.cured", "posbias.fit", "posbias.sweep"]
    assert list(Path("out").rglob("model.safetensors")) == [Path("out/model/model.safetensors")]


@pytest.mark.parametrize(
    ("data", "given", "rate"),
    [
        (None, {}, 5e-5),
        ("questions.jsonl", {}, 3e-5),
        ("questions.jsonl", {"learning_rate": 5e-5}, 5e-5),
        ("questions.jsonl", {"lora_rank": 2}, 1e-4),
    ],
)
def test_a_small_model_learns_more_slowly_on_passages_than_on_lists(train, data, given, rate):
    sweep = Sweep(model="base", data=data, items=3)
    options = TrainOptions(model="base", out="out", **given)
    teaching = user_training.user_teaching(options, Subject(sweep), open_task(sweep))
    assert teaching.recipe.learning_rate == rate


@pytest.mark.parametrize(
    ("data", "given", "sizes"),
    [
        (None, {}, (60, 2, 8)),
        ("questions.jsonl", {}, (600, 1, 16)),
        ("questions.jsonl", {"questions": 60, "epochs": 2, "batch_size": 8}, (60, 2, 8)),
    ],
)
def test_passages_take_more_questions_than_lists_and_see_each_once(train, data, given, sizes):
    sweep = Sweep(model="base", data=data, items=3)
    options = TrainOptions(model="base", out="out", **given)
    teaching = user_training.user_teaching(options, Subject(sweep), open_task(sweep))
    assert (teaching.questions, teaching.recipe.epochs, teaching.recipe.batch_size) == sizes


def test_the_teacher_is_the_position_measured_best(train, monkeypatch):
    def favours_the_end(*arguments, split="test", **options):
        return Scores(items=3, correct={1: "01" * 20, 2: "0" * 40, 3: "1" * 40})

    monkeypatch.setattr(user_training, "evaluate_into", favours_the_end)
    assert "with position 3 as the teacher" in train()[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "no bias to remove"),
        (["--force", "--data", "wrong.jsonl"], "too few to learn from"),
        (["--k", 3], "3 items have no 3 positions"),
        (["--teacher-position", 4], "no position 4 among 3"),
        (["--micro-batch", 3], "multiple of micro_batch"),
        (["--zero", 1], "0, 2 or 3"),
        (["--zero", 2], "ZeRO needs"),
    ],
)
def test_it_says_what_is_wrong_before_it_trains(train, options, message):
    code, output = train(*options)
    assert (code, message in output) == (1, True), output
    assert not Path("out/model").exists()


@pytest.mark.parametrize(
    ("zero", "micro_batch"), [(0, 2), pytest.param(2, 1, marks=pytest.mark.extra("deepspeed"))]
)
def test_two_ranks_give_the_model_that_one_process_does(train, zero, micro_batch):
    train(*FIRST, "--device", "cpu")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    options = [*SHORT, *FIRST, "--zero", zero, "--micro-batch", micro_batch, "--device", "cpu"]
    done = subprocess.run(
        [*torchrun, "-m", "pos2distill", "train", *map(str, options), "--out", "ranks"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    one, two = (training_notes(Path(out, "model"))["losses"] for out in ("out", "ranks"))
    assert two == pytest.approx(one, rel=1e-3)
    assert torch.allclose(logits("ranks/model"), logits("out/model"), atol=5e-3)
    assert done.stdout.count("Report:") == 1


def test_the_teacher_can_read_the_gold_passage_alone(train):
    code, output = train(*FIRST, "--teacher-reads", "gold", "--k", "3")
    assert (code, "with the gold item alone as the teacher" in output) == (0, True)
    assert training_notes(Path("out/model"))["prompts"] == 4 * (1 + 3)
    assert "with its gold item alone, and got 4 of" in Path("out/report.html").read_text()

"""Both trainers on two CPU ranks: killed, resumed, and compared with one unbroken process."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from transformers import AutoModelForCausalLM

from pos2distill.cli import main as pos2distill
from posbias.experiments.runs.launching import torchrun
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.training.fine_tuning import training_notes
from where_is_answer.cli import main as where_is_answer

pytestmark = pytest.mark.extra("deepspeed")

LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
COMMON = "train --model base --device cpu --learning-rate 1e-3 --batch-size 4"
COMMON += " --max-new-tokens 8"
DISTIL = "--data q.jsonl --questions 4 --limit 2 --teacher-position 1 --epochs 5"
MEMORISE = "--documents q.jsonl --questions q.jsonl --column text=gold --column answers=word"
MEMORISE += " --recipe d-ar+shuffle --steps 32"


def write_questions():
    """Any letter or digit is a right answer, so that even a random model can be a teacher."""
    answers = list("bcdefghijklmnopqrstuvwxyz0123456789")
    rows = (
        {"question": f"Who is n{n}?", "answers": answers, "word": f"w{n}"}
        | {"gold": f"It is n{n}. See w{n}.", "distractors": ["x", "yy"]}
        for n in range(1, 40)
    )
    Path("q.jsonl").write_text("\n".join(map(json.dumps, rows)))


def kill_with_its_children(process):
    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            each.send_signal(signal.SIGKILL)


@pytest.mark.parametrize(
    ("main", "options", "zero"),
    [(pos2distill, DISTIL, "--zero 3"), (where_is_answer, MEMORISE, "--zero 3 --offload")],
    ids=["pos2distill", "where_is_answer"],
)
def test_a_killed_training_resumes_to_the_model_of_one_process(command, main, options, zero):
    write_questions()
    tiny_model("llama:1").save_pretrained("base")
    tiny_tokenizer().save_pretrained("base")
    options = f"{COMMON} {options}".split()
    code, output = command(main, *options, "--out", "one")
    assert code == 0, output

    package = main.__module__.partition(".")[0]
    ranks = [*torchrun(), "-m", package, *options, *zero.split(), "--out", "two"]
    ranks[3] = "--nproc-per-node=2"
    with subprocess.Popen(ranks, env=LOOPBACK) as first:
        while first.poll() is None and not (marks := list(Path("two").glob("work/**/whole"))):
            time.sleep(0.02)
        assert first.poll() is None
        kill_with_its_children(first)
    assert not Path("two/model").exists()

    # A mark in the checkpoint's history shows that the second attempt goes on from it.
    state = marks[0].with_name("trainer_state.json")
    history = json.loads(state.read_text())
    history["log_history"][0]["loss"] = -1.0
    state.write_text(json.dumps(history))
    done = subprocess.run(ranks, env=LOOPBACK, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-5000:]
    assert done.stdout.count("Report:") == 1

    one, two = (training_notes(Path(out, "model"))["losses"] for out in ("one", "two"))
    assert two == pytest.approx([-1, *one[1:]], rel=1e-2, abs=1e-3)
    one, two = (
        AutoModelForCausalLM.from_pretrained(f"{out}/model")(torch.arange(2, 60)[None]).logits
        for out in ("one", "two")
    )
    assert torch.allclose(one, two, atol=2e-2)

"""`posbias probe` as a user calls it, on tiny models."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config

from posbias.cli.main import main
from posbias.evaluation.grading import grade
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep, Trials
from posbias.files import exclusive
from posbias.models.interface import Completion
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.reports.before_after import BeforeAfter

KV = ("--task", "kv", "--items", 4, "--limit", 3)


def save(model):
    model.save_pretrained("model")
    tiny_tokenizer().save_pretrained("model")


def write_questions(answer="Paris", gold="It is Paris, by the river, that the text names here."):
    row = {"question": "Where?", "answer": answer, "gold": gold, "distractors": ["One.", "Two."]}
    Path("q.jsonl").write_text(json.dumps(row))
    return "--data", "q.jsonl", "--max-new-tokens", 4


def lines(path="out/samples.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def probe(command):
    save(tiny_model("llama"))
    return lambda *more: command(main, "probe", "--model", "model", "--out", "out", *more)


@pytest.fixture
def asked(monkeypatch):
    """The prompts that reach the model."""
    seen, generate = [], TransformersBackend.generate

    def counting(self, prompts, decoding):
        return generate(self, (seen.append(prompt) or prompt for prompt in prompts), decoding)

    monkeypatch.setattr(TransformersBackend, "generate", counting)
    return seen


@pytest.fixture
def respond(monkeypatch):
    def respond(answer):
        def generate(self, prompts, decoding):
            return (Completion(n, answer(p), ran_out=False) for n, p in enumerate(prompts))

        monkeypatch.setattr(TransformersBackend, "generate", generate)

    return respond


def test_a_model_that_reads_only_the_first_pair_favours_the_start(probe, respond):
    respond(lambda prompt: prompt.split('"')[3])
    code, output = probe("--task", "kv", "--limit", 30)
    rows = list(csv.reader(Path("out/summary.csv").read_text().splitlines()))
    assert code == 0
    assert rows[0] == ["position", "n", "accuracy", "low", "high"]
    assert [row[:3] for row in rows[1:]] == [["1", "30", "100"]] + [
        [position, "30", "0"] for position in ("4", "7", "9", "12")
    ]
    assert "favours the start." in output
    assert "favours the start" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("answer", "gold", "warning"),
    [
        (lambda prompt: prompt.partition("\n\n")[2], "Paris", "repeat the context"),
        (lambda prompt: "\nParis", "Paris", "start with a newline"),
        (lambda prompt: "Rome", "*", "normalises to nothing"),
    ],
)
def test_the_report_flags_what_makes_scores_mislead(probe, respond, answer, gold, warning):
    respond(answer)
    probe(*write_questions(gold))
    assert warning in Path("out/report.html").read_text()
    respond(lambda prompt: "Paris")
    probe(*write_questions(), "--no-chat")
    assert 'class="warning"' not in Path("out/report.html").read_text()


def test_a_response_stays_text_in_the_page(probe, respond):
    respond(lambda prompt: "<script>alert(1)</script> {{ 6 * 7 }}")
    probe(*write_questions("<b>"))
    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 6 * 7 }}" in page


def test_a_run_cut_mid_line_resumes_to_the_same_file(probe, asked):
    probe(*KV)
    whole = Path("out/samples.jsonl").read_bytes()
    kept = whole.splitlines(keepends=True)
    Path("out/samples.jsonl").write_bytes(b"".join(kept[3:8]) + kept[8][:40])
    asked.clear()
    assert probe(*KV)[0] == 0
    assert len(asked) == 12 - 5
    assert Path("out/samples.jsonl").read_bytes() == whole
    probe(*KV)
    assert len(asked) == 12 - 5


def test_samples_are_on_disk_when_a_run_dies_and_no_old_summary_is(probe, respond):
    probe(*KV)
    answers = iter("abcde")
    respond(lambda prompt: next(answers, None) or sys.exit(9))
    assert probe(*KV, "--seed", 1)[0] == 9
    assert [sample["response"] for sample in lines()] == list("abcde")
    assert not Path("out/summary.csv").exists()


@pytest.mark.parametrize("change", ["weights", "scales", "prompt", "data", "decoding", "dtype"])
def test_any_change_is_computed_again_and_the_old_samples_are_kept(probe, asked, change):
    options = write_questions()
    probe(*options)
    before, more = lines(), []
    if change == "weights":
        save(tiny_model("llama", seed=1))
    elif change == "scales":
        Path("scales.json").write_text('{"scales": [1, 2, 3]}')
        more = ["--rope-scales", "scales.json"]
    elif change == "prompt":
        Path("own.prompt").write_text("{question} {search_results}")
        more = ["--template", "own.prompt"]
    elif change == "data":
        write_questions(gold="Paris it is.")
    else:
        more = ["--max-new-tokens", 2] if change == "decoding" else ["--dtype", "bfloat16"]
    assert probe(*options, *more)[0] == 0
    assert len(asked) == 2 * len(before) == 2 * len(lines())
    assert lines("out/earlier-samples.jsonl") == before
    if change in ("weights", "scales"):
        assert [s["response"] for s in lines()] != [s["response"] for s in before]


def test_a_dry_run_needs_no_weights(probe):
    Path("model/model.safetensors").unlink()
    assert probe(*write_questions(), "--positions", "3,1", "--dry-run")[0] == 0
    first, last = lines("out/prompts.jsonl")
    assert list(first) == ["id", "position", "prompt", "answers", "prompt_tokens"]
    assert (first["position"], last["position"]) == (1, 3)
    assert "Document [3] It is Paris" in last["prompt"]
    assert first["prompt_tokens"] == len(first["prompt"]) - len("<s>") + 1


def test_prompts_do_not_depend_on_the_hash_seed(tmp_path):
    script = """
import sys
from itertools import islice
from pathlib import Path
from posbias.tasks.key_values import key_value_lists
from posbias.tasks.prompts import BUILT_IN, Prompt
from posbias.tasks.reading.question_file import QuestionFile
lists = islice(key_value_lists(pairs=9, form="short", split="test", seed=0), 5)
for question in (*lists, *QuestionFile(Path(sys.argv[1]), 4)):
    print(Prompt(question.text, question.documents(2), question.kind, BUILT_IN[question.kind]).text)
"""
    rows = [{"question": "which text", "answer": "zz", "gold": f"text {n}"} for n in range(9)]
    (path := tmp_path / "q.json").write_text(json.dumps(rows))
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", script, path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other
    assert one.count(b"Document [4]") == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "either --task kv or --data"),
        ((*KV, "--positions", "1,5"), "no position 5 among 4"),
        ((*KV, "--positions", "first"), "whole numbers"),
        ((*KV, "--max-new-tokens", 8100), "the model's limit is 8192"),
        ((*KV, "--device", "abacus"), "'abacus' is not available"),
        ((*KV, "--model", "nobody/nothing"), "nobody/nothing: neither a folder nor"),
        (("--data", "absent.jsonl"), "absent.jsonl: No such file"),
    ],
)
def test_bad_options_give_one_line_and_leave_the_results_alone(probe, options, message):
    probe(*KV)
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    code, output = probe(*options)
    assert (code, output.count("\n")) == (1, 0)
    assert message in output
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"scales": [1, 2]}', "2 scales do not fit a model of 3 layers"),
        ('{"scales": [1, "2", 3]}', "s.json: scale 2 is '2'"),
        ('{"scales": [1, NaN, 3]}', "s.json: scale 2 is nan"),
        ('{"scale": [1, 2, 3]}', "s.json: 'scales' is missing; is it 'scale'?"),
        ('{"format": 2, "scales": [1, 2, 3]}', "s.json: has format version 2"),
        ('{\n"scales": [1, 2,]}', "s.json, line 2: not valid JSON"),
    ],
)
def test_a_bad_scales_file_is_refused(probe, content, message):
    Path("s.json").write_text(content)
    code, output = probe(*KV, "--rope-scales", "s.json")
    assert code == 1
    assert message in output


def test_scales_on_a_model_without_rope_give_no_scores(probe):
    save(AutoModelForCausalLM.from_config(GPT2Config(n_layer=1, n_embd=8, n_head=1)))
    Path("s.json").write_text('{"scales": [1.5]}')
    assert "no rotary" in probe(*KV, "--rope-scales", "s.json")[1]
    assert not Path("out/summary.csv").exists()


def test_pickled_weights_are_not_loaded(probe):
    Path("model/model.safetensors").unlink()
    torch.save(tiny_model("llama").state_dict(), "model/pytorch_model.bin")
    code, output = probe(*KV)
    assert code == 1
    assert "safetensors" in output


def test_someone_elses_samples_file_is_not_overwritten(probe):
    Path("out").mkdir()
    Path("out/samples.jsonl").write_text('{"mine": 1}')
    assert "holds other files, such as samples.jsonl" in probe(*KV)[1]
    assert Path("out/samples.jsonl").read_text() == '{"mine": 1}'


def test_a_second_run_into_one_folder_is_refused(probe):
    with exclusive(Path("out")):
        assert "another run is writing" in probe(*KV)[1]


@pytest.mark.parametrize(("chat", "right"), [(False, False), (True, True)])
def test_a_value_on_a_later_line_counts_unless_the_prompt_opened_its_quote(chat, right):
    trials = Trials(Sweep(model="tiny:llama", chat=chat), seed=0)
    trial = next(iter(trials))
    response = f"The value is:\n\n{trial.answers[0]}"
    assert trials.decoding.is_finished(response) != right
    assert grade(trial, response, False, trials.decoding)["correct"] == right


@pytest.mark.parametrize(
    ("after", "better", "words"),
    [
        ("1" * 40, True, "model beats"),
        ("0" * 18 + "1" * 22, False, "within noise"),
        ("0" * 40, False, "worse"),
        ("1" * 10, False, "too few"),
    ],
)
def test_only_an_interval_above_zero_counts_as_a_gain(after, better, words):
    before = "1" * (len(after) // 2) + "0" * (len(after) // 2)
    change = BeforeAfter("new", *(Scores(items=2, correct={1: m}) for m in (before, after)))
    assert (change.is_better, words in change.words) == (better, True)


def test_passage_words_decides_which_questions_are_asked(probe):
    options = *write_questions(), "--dry-run", "--passage-words"
    assert probe(*options, 11)[0] == 0
    assert "none of its questions with so short a passage" in probe(*options, 10)[1]

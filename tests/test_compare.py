"""`position-bias compare`, its recommendation, and loading the cure."""

import csv
import json
import shutil
from math import log
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config

import position_bias
from posbias.errors import InputError
from posbias.evaluation.scores import Scores
from posbias.experiments.runs.store import RunStore
from posbias.experiments.tables.scales import load_scale
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.rope.patch import patch_rope
from posbias.tasks.task import open_task
from position_bias import report
from position_bias.cli import main
from position_bias.cure_folder import write_cure
from position_bias.findings import Finding, recommend, verdicts
from position_bias.forecast import Forecast
from position_bias.methods import Config, all_methods, declare
from position_bias.side_effects import held_out_passages

ON_THE_MODEL = "buckets,pi,lpes,sft,pos2distill,pos2distill+lpes,ms-poe,moice"
LABELS = ["base", "PI", "LPES", "SFT", "Pos2Distill", "Pos2Distill + LPES", "Ms-PoE", "MoICE"]
LABELS += ["Attention Buckets"]
SHORT = "compare --model base --data q.jsonl --out out --limit 3 --max-new-tokens 6 --examples 1"
SHORT += " --generations 0 --questions 2 --epochs 1 --learning-rate 1e-3"


@pytest.fixture
def compare(command):
    """Any letter or digit is a right answer, so that even a random model can be a teacher."""
    tiny_model("llama:6").save_pretrained("base")
    tiny_tokenizer().save_pretrained("base")
    answers = list("bcdefghijklmnopqrstuvwxyz0123456789")
    rows = (
        {"question": f"Who is {n}?", "answers": answers, "distractors": ["x"]}
        | {"gold": f"{n} a b c d e f g"}
        for n in range(14)
    )
    Path("q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return lambda *more: command(main, *SHORT.split(), *more)


def finding(name, first, last, perplexity=1.0):
    """So many of 100 questions are right at each of two positions."""
    correct = {p: "1" * n + "0" * (100 - n) for p, n in enumerate((first, last), 1)}
    return Finding(name, Scores(items=2, correct=correct), 0, 0, [log(perplexity)] * 30)


def test_every_cure_is_tried_and_loads_as_it_was_measured(compare, monkeypatch):
    monkeypatch.setattr(report, "recommend", lambda found, _: ([*found][:6][-1], ""))
    code, output = compare("--methods", ON_THE_MODEL)
    assert code == 0 and output.index("tokens read") < output.index("verdict"), output
    rows = list(csv.DictReader(Path("out/cures.csv").read_text().splitlines()))
    assert [row["method"] for row in rows] == LABELS
    free = {row["method"] for row in rows if not float(row["seconds_to_make"])}
    assert free == {"base", "PI", "Ms-PoE", "Attention Buckets"}
    assert {path.name for path in Path("out/cure").iterdir()} == {
        "cure.json",
        "scales.json",
        "model",
    }

    config = Config(**json.loads(Path("out/result.json").read_text())["settings"])
    store, losses = RunStore(Path("out")), set()
    for method, cure in list(declare(config).items())[1:]:
        write_cure(Path("made"), method, cure, config.task, store)
        model, tokenizer = position_bias.load(shutil.move("made", f"moved-{method}"))
        start, rest = held_out_passages(open_task(config.task), None, 1)[0]
        ids = torch.tensor([tokenizer(start + rest).input_ids])
        with torch.no_grad():  # Ms-PoE takes its scales from the first call
            first = model(ids[:, : -len(rest)], use_cache=True)
            more = model(ids[:, -len(rest) : -1], cache=first.cache)
        logits = torch.cat([first.logits[0, -1:], more.logits[0]])
        loss = torch.nn.functional.cross_entropy(logits, ids[0, -len(rest) :]).item()
        measured = store.record(cure.side_effects).result["log_perplexities"][0]
        assert loss == pytest.approx(measured, abs=1e-3), method
        losses.add(measured)
    assert len(losses) >= 6
    for method, part in (("lpes", "scales.json"), ("moice", "routers.safetensors")):
        Path(f"moved-{method}", part).unlink()
        with pytest.raises(InputError, match=f"lacks {part}"):
            position_bias.load(f"moved-{method}")

    code, output = compare("--methods", "PI, sft")
    assert code == 0 and "to run" not in output and Path("out/earlier/1/cure/model").is_dir()


def test_a_cure_that_cannot_be_made_stops_no_other(compare):
    Path("q.jsonl").write_text(Path("q.jsonl").read_text().replace('["b",', '["never"], "no": ['))
    code, output = compare("--methods", "pos2distill,pi", "--teacher-position", "1")
    assert code == 1 and "Pos2Distill could not be made" in output, output
    assert "Incomplete: " in output and not Path("out/cure").exists()
    assert "PI," in Path("out/cures.csv").read_text()


def test_running_out_of_gpu_memory_stops_no_other_cure(compare, monkeypatch):
    def too_large(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("pos2distill.training.fine_tune", too_large)
    code, output = compare("--methods", "sft,ms-poe", "--teacher-position", "1")
    assert code == 1 and "SFT could not be made: the GPU ran out of memory" in output, output
    assert "Ms-PoE," in Path("out/cures.csv").read_text()


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--dry-run"], 0, "Attention sort"),
        (["--methods", "mspoe"], 1, "did you mean 'ms-poe'"),
        (["--methods", "pi+uniform"], 1, "only one cure that changes RoPE"),
        (["--methods", "lpes+sft"], 1, "must come first"),
        (["--text", "none.txt"], 1, "none.txt"),
        (["--teacher-position", "9"], 1, "no position 9"),
    ],
)
def test_nothing_runs_after_a_dry_run_or_a_bad_option(compare, options, code, message):
    found, output = compare(*options)
    assert (found, message in output, Path("out").exists()) == (code, True, False), output


def test_the_simplest_cure_that_helps_without_harm_is_recommended():
    found = {
        "base": finding("base", 90, 20),
        "pi": finding("PI", 60, 10),
        "lpes": finding("LPES", 90, 30),  # passes at 5% alone, but not as one of six
        "sft": finding("SFT", 100, 100, perplexity=1.5),
        "pos2distill": finding("Pos2Distill", 95, 88),
        "pos2distill+lpes": finding("both", 95, 90),
        "buckets": finding("Buckets", 15, 100),
    }
    assert list(verdicts(found, 10).values())[:5] == [
        "worse",
        "within noise",
        "raises perplexity by over 10%",
        "helps",
        "helps",
    ]
    assert (recommend(found, 10)[0], recommend(found, 60)[0]) == ("pos2distill", "sft")
    assert verdicts({name: found[name] for name in ("base", "lpes")}, 10) == {"lpes": "helps"}
    assert recommend({name: found[name] for name in ("base", "pi")}, 10)[0] is None
    lopsided = {"base": finding("base", 50, 40), "pi": finding("PI", 100, 35)}
    assert verdicts(lopsided, 10) == {"pi": "lowers the worst position"}
    assert recommend(lopsided, 10)[0] is None


def test_a_loss_is_printed_with_the_minus_sign_of_the_other_reports():
    line = " ".join(report._line(finding("PI", 60, 10, 0.9), finding("base", 90, 20), "worse"))
    assert "−20.0 [−" in line and "−10.0%" in line and "-" not in line


def lucky(name, chances, luck):
    """A question is right if its luck, which the cures of one trial share, is below its chance."""
    marks = "".join(str(int(right)) for right in luck < chances)
    return Finding(name, Scores(items=3, correct={0: marks}), 0, 0, [])


def test_cures_that_change_only_the_luck_are_seldom_recommended():
    random, recommended = np.random.default_rng(0), 0
    for _ in range(150):
        found = {name: lucky(name, 0.5, random.random(100)) for name in ("base", *"abcdefgh")}
        recommended += recommend(found, 10)[0] is not None
    assert recommended <= 0.05 * 150


def test_too_few_questions_leave_it_undecided_and_enough_say_to_keep_the_model():
    def advice(questions):
        luck = np.linspace(0, 1, questions)
        return recommend({name: lucky(name, 0.5, luck) for name in ("base", "pi")}, 10)[1]

    assert advice(6).startswith("Undecided") and "keep what you have" not in advice(6)
    assert "keep what you have" in advice(300)


def test_cures_that_cannot_apply_are_named_before_the_cost(compare):
    config = GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=258)
    AutoModelForCausalLM.from_config(config).save_pretrained("base")
    code, output = compare("--methods", "pi,lpes")
    assert code == 1 and "none of the chosen cures can apply. PI, LPES could not" in output
    assert output.count("could not be made, each for the same cause: ") == 1
    assert "minutes" not in output and not Path("out").exists()
    code, output = compare("--methods", "pi,sft", "--dry-run")
    assert code == 0 and output.index("PI could not be made") < output.index("tokens read")


def test_the_forecast_counts_the_questions_that_the_file_has(compare):
    def tokens(*options):
        lines = compare("--dry-run", "--methods", "reorder,lpes,sft", *options)[1].splitlines()
        return [line.split()[:3] for line in lines if line.startswith(("base", "Reorder", "SFT"))]

    all_of_it = tokens("--limit", "14", "--examples", "14", "--questions", "14")
    assert tokens("--limit", "900", "--examples", "900", "--questions", "900") == all_of_it
    assert len(all_of_it) == 3 and tokens("--limit", "1", "--examples", "14") != all_of_it


def test_a_budget_skips_what_would_not_end_in_time(compare, monkeypatch):
    monkeypatch.setattr(Forecast, "minutes", lambda self, *names: 90 if "sft" in names else 1)
    code, output = compare("--methods", "sft,pi", "--budget", "60")
    assert code == 0 and "did not fit into --budget: SFT (about 90 min)" in output, output
    assert "SFT" not in Path("out/cures.csv").read_text() and not Path("out/bias").exists()
    code, output = compare("--methods", "sft", "--budget", "60")
    assert code == 1 and "no cure could be tried. These did not fit" in output


def test_a_seed_gives_other_lists_and_is_recorded(command):
    def answers(seed):
        options = f"--task kv --items 3 --limit 2 --methods top-k --examples 1 --seed {seed}"
        code, output = command(
            main, "compare", "--model", "tiny:llama", "--out", f"s{seed}", *options.split()
        )
        assert code == 0, output
        assert json.loads(Path(f"s{seed}/result.json").read_text())["settings"]["seed"] == seed
        lines = (line for f in Path(f"s{seed}").rglob("samples.jsonl") for line in f.open())
        return {json.loads(line)["answers"][0] for line in lines}

    assert not answers(0) & answers(1)


@pytest.mark.parametrize("name", ["probe", "plan", "lpes search", "where-is-answer paraphrase"])
def test_position_bias_offers_the_other_packages_commands(command, name):
    code, output = command(main, *name.split(), "--help")
    assert code == 0 and f"{name} [OPTIONS]" in output


def test_the_small_scale_reuses_the_papers_runs():
    scale = load_scale("small")
    own = [runs for (package, _), runs in scale.runs_by_job.items() if package == "position_bias"]
    on_lists = [r for runs in own for r in runs if not getattr(r.settings, "task", r.settings).data]
    kinds = sorted(run.procedure.name.removeprefix("position_bias.") for run in on_lists)
    # Only the chain and the anchored SFT are in no paper's table.
    assert kinds == [*["posbias.cured"] * 2, *["posbias.fit"] * 2, *["side_effects"] * 10]


def test_a_scale_compares_on_further_tasks(command):
    Path("own.yaml").write_text(
        "description: Two tasks.\n"
        "position_bias:\n"
        "  task: {model: 'tiny:llama', items: 2, limit: 2}\n"
        "  methods: [pi]\n"
        "  others:\n"
        "    longer: {task: {model: 'tiny:llama', items: 3, limit: 1}, methods: [top-k]}\n"
    )
    code, output = command(main, "reproduce", "cures_longer", "--scale", "own.yaml")
    assert code == 0, output
    with Path("results/own/position_bias/cures_longer.csv").open() as file:
        cells = {(c["row"], c["column"]): c["n"] for c in csv.DictReader(file)}
    assert {row for row, _ in cells} == {"base", "Top-k"} and cells["Top-k", "3"] == "1"

    adapted = load_scale("own.yaml").adapted("position_bias", "tiny:qwen2", ["buckets"])
    for table in adapted.plan("position_bias").tables:
        assert table.rows["Attention Buckets"][0].settings.task.model == "tiny:qwen2"


def test_under_any_seed_other_weights_get_the_base_models_questions(command):
    tiny_model("llama").save_pretrained("other")
    tiny_tokenizer().save_pretrained("other")
    Path("own.py").write_text(
        "from posbias.api import Cure\n"
        "class Other(Cure):\n"
        "    def apply(self, subject, fitted): return subject.with_weights('other')\n"
    )
    options = "--task kv --items 2 --limit 2 --methods own.py:Other --seed 1 --out out"
    assert command(main, "compare", "--model", "tiny:llama", *options.split())[0] == 0
    base, cured = (
        [json.loads(line)["answers"] for line in file.open()]
        for file in Path("out").rglob("samples.jsonl")
    )
    assert base == cured


def test_a_cure_that_crashes_stops_no_other_and_runs_again_once_edited(tmp_path, monkeypatch):
    def cures(body):
        source = "from posbias.api import Cure\nclass Own(Cure):\n"
        Path("own.py").write_text(f"{source}    def apply(self, subject, fitted): return {body}\n")
        options = {"items": 2, "limit": 1, "out": "out", "methods": ["own.py:Own+pi", "buckets"]}
        return set(position_bias.compare("tiny:llama", **options).to_pandas("cures").method)

    monkeypatch.chdir(tmp_path)
    assert cures("subject") == {"base", "Own + PI", "Attention Buckets"}
    assert cures("1 / 0") == {"base", "Attention Buckets"}


def test_a_cure_of_a_loaded_model_outlives_its_result(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "recommend", lambda *_: ("pi", ""))
    model, ids = tiny_model("llama"), torch.arange(2, 20)[None]
    found = position_bias.compare(model, tiny_tokenizer(), items=2, limit=1, methods=["pi"])
    found.save(tmp_path / "saved")
    shutil.rmtree(found.cure_folder.parents[1])
    cured, _ = position_bias.load(tmp_path / "saved/cure", "cpu")
    with torch.no_grad(), patch_rope(model, scales=[1.5] * 3):
        assert torch.allclose(cured(ids).logits, model(ids).logits, atol=1e-5)
        with pytest.raises(InputError, match="has a RoPE patch"):
            position_bias.compare(model, tiny_tokenizer(), methods=["pi"])
    with pytest.raises(InputError, match="its cure changes the model"):
        position_bias.load_arranger(tmp_path / "saved/cure")


def test_anchored_sft_is_tried_by_default_and_counts_as_simpler_than_distilling():
    trainings = [name for name in all_methods() if "sft" in name or name == "pos2distill"]
    assert trainings == ["sft", "anchored-sft", "pos2distill"]


def test_lists_are_not_ranked_by_bm25_unless_that_is_asked_for():
    assert set(all_methods()) - set(all_methods("kv")) == {"top-k", "reorder", "rerank"}

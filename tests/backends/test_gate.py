"""The gate, `diff` of two probes and the bill, against servers of our own."""

import csv
import json
import random
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import position_bias
from posbias.evaluation.marks import Marks
from posbias.evaluation.scores import Scores
from posbias.reports.gate import gate_of
from posbias.reports.two_probes import changes
from position_bias.cli import app

RELEASED = Path(__file__).parents[1] / "released"


def look_up(prompt, lost=()):
    """The key's value, unless it stands at one of these indexes."""
    pairs = re.findall(r'"(\w{4})": "(\w{4})"', prompt)
    key = re.findall(r'"(\w{4})"', prompt)[-1]
    index = next((n for n, pair in enumerate(pairs) if pair[0] == key), None)
    return 'none"' if index is None or index in lost else pairs[index][1] + '"'


@pytest.fixture
def server(mock):
    """`server(answer)` gives an address, and the usage of each reply so far."""

    def start(answer=look_up):
        used = []

        def reply(_, body):
            prompt = body.get("prompt") or body["messages"][-1]["content"]
            text = answer(prompt)
            tokens = 12 + len(re.findall(r"[a-zA-Z]+|\S", prompt))
            used.append(usage := {"prompt_tokens": tokens, "completion_tokens": len(text) // 2})
            choice = {"text": text, "message": {"content": text}, "finish_reason": "stop"}
            return 200, {"choices": [choice], "usage": usage, "model": "m"}

        return mock(reply)[0], used

    return start


@pytest.fixture
def log(tmp_path):
    """Of mixed lengths."""
    path = tmp_path / "log.jsonl"
    with path.open("w") as file:
        for n in range(40):
            texts = [f"Shed {n}-{k} is empty. " + "It rains. " * (3 + n % 7 * 9) for k in range(5)]
            texts[n % 5] = f"The keeper of tower {n} is Ada{n}x."
            question = f"Who keeps tower {n}?"
            print(
                json.dumps({"question": question, "contexts": texts, "answer": f"Ada{n}x"}),
                file=file,
            )
    return path


def keeper(prompt):
    return "".join(re.findall(r"Ada\d+x", prompt)[:1]) or "Nobody"


def run(command, url, out, *options):
    arguments = [command, "--url", url, "--model", "m", "--out", out, *options]
    return CliRunner().invoke(app, list(map(str, arguments)))


def billed(line, output):
    found = re.search(rf"{line}\D*([\d,]+) requests, ([\d,]+) prompt tokens and ([\d,]+)", output)
    return [int(number.replace(",", "")) for number in found.groups()]


def counted(used):
    return [len(used), *(sum(u[name] for u in used) for name in used[0])]


@pytest.mark.parametrize(
    ("lost", "options", "status"),
    [
        ((), "--min-accuracy 100 --max-gap 0", 0),
        ((0,), "", 0),
        ((0,), "--min-accuracy 50", 3),
        ((0,), "--max-gap 20", 3),
        (range(12), "--max-gap 20", 3),
        ((7,), "--items 4,8 --min-accuracy 50", 3),
        ((), "--items 4,8 --max-gap 5", 0),
    ],
)
def test_a_model_that_falls_short_has_its_own_status(server, tmp_path, lost, options, status):
    url, _ = server(lambda prompt: look_up(prompt, lost))
    result = run("probe", url, tmp_path, "--task", "kv", "--limit", 12, *options.split())
    assert result.exit_code == status, result.output
    assert ("Gate: FAILED" in (tmp_path / "report.html").read_text()) == bool(status)


def test_a_gate_judges_new_weights_under_the_old_name(server, tmp_path):
    lost = []
    url, used = server(lambda prompt: look_up(prompt, lost))
    probe = "probe", url, tmp_path, "--task", "kv", "--limit", 5
    assert run(*probe, "--min-accuracy", 70).exit_code == 0
    before = (tmp_path / "samples.jsonl").read_text()
    lost.append(0)
    used.clear()
    assert run(*probe).exit_code == 0
    assert len(used) < 5
    assert run(*probe, "--min-accuracy", 70).exit_code == 3
    assert (tmp_path / "superseded-samples.jsonl").read_text() == before


def test_strict_fails_on_the_answers_of_an_earlier_run(mock, tmp_path):
    status = [200]

    def reply(_, body):
        choice = {"text": look_up(body["prompt"]), "finish_reason": "stop"}
        return status[0], {"choices": [choice], "model": "m"}

    url = mock(reply)[0]
    for name, status[0] in (("old", 200), ("new", 200), ("new", 404)):
        assert run("probe", url, tmp_path / name, "--task", "kv", "--limit", 20).exit_code == 0
    result = diff(tmp_path / "new", tmp_path / "old", "--strict", "--out", tmp_path / "diff")
    assert (result.exit_code, "gave no reply" in result.output) == (3, True)


def test_another_judge_behind_the_name_marks_anew(mock, log, tmp_path):
    judge = {}

    def reply(_, body):
        is_judge = body["model"] == "j"
        choice = {"message": {"content": judge["says"] if is_judge else "Ada"}}
        return 200, {"choices": [choice], "model": judge["name"] if is_judge else "m"}

    url = mock(reply)[0]
    found = []
    for judge["name"], judge["says"] in (("a", "yes"), ("a", "no"), ("b", "no")):
        report = position_bias.probe("m", url=url, data=log, limit=3, judge="j", out=tmp_path / "o")
        found.append(report.scores.curve("guarded")[1].value)
    assert found == [100, 100, 0]


def test_python_says_whether_it_passed(log):
    def respond(prompts):
        return list(map(keeper, prompts))

    assert position_bias.probe(respond, data=log, min_accuracy=90, max_gap=5).passed
    few = position_bias.probe(respond, data=log, limit=3, max_gap=5)
    assert few.passed is False
    assert "cannot be judged" in few.text
    with pytest.raises(ValueError, match="percentage"):
        position_bias.probe(respond, data=log, min_accuracy=0.8)


def test_noise_alone_seldom_fails_the_gap():
    draw = random.Random(0)

    def fails(accuracies):
        marks = {
            position: "".join(str(int(draw.random() < accuracy)) for _ in range(100))
            for position, accuracy in enumerate(accuracies, 1)
        }
        return not gate_of({"": Scores(items=5, correct=marks, guarded=marks)}, None, 5).passed

    assert sum(fails([0.6] * 5) for _ in range(100)) <= 5
    assert sum(fails([0.8, 0.8, 0.5, 0.8, 0.8]) for _ in range(20)) >= 18


@pytest.mark.parametrize("source", ["lists", "log", "tokens"])
def test_the_bill_of_a_probe(server, log, tmp_path, source):
    url, used = server(keeper if source == "log" else look_up)
    options = ["--data", log] if source == "log" else ["--task", "kv", "--items", "4,30"]
    if source == "tokens":
        options = ["--task", "kv", "--tokens", "1k"]
    arguments = ("probe", url, tmp_path / "out", "--limit", 15, *options)
    dry = run(*arguments, "--dry-run").output
    assert billed("itself took", dry) == counted(used)
    used.clear()
    assert billed("Used", run(*arguments).output) == counted(used)
    assert billed("To expect", dry) == pytest.approx(counted(used), rel=0.25)


@pytest.mark.parametrize(
    ("source", "methods"), [("log", "top-k,reorder,vote"), ("lists", "repeat-question,vote")]
)
def test_the_bill_of_a_comparison(server, log, tmp_path, source, methods):
    url, used = server(keeper if source == "log" else look_up)
    options = ["--data", log] if source == "log" else ["--task", "kv", "--items", 3]
    arguments = ("compare", url, tmp_path / "out", "--limit", 6, "--methods", methods, *options)
    dry = run(*arguments, "--dry-run").output
    assert billed("itself took", dry) == counted(used)
    assert not (tmp_path / "out").exists()
    used.clear()
    assert billed("Used", run(*arguments).output) == counted(used)
    assert billed("To expect", dry) == pytest.approx(counted(used), rel=0.25)
    assert billed("Used", run(*arguments).output) == counted(used)  # after resuming


def test_the_bill_holds_the_judge_also_after_resuming(server, log, tmp_path):
    url, used = server(lambda prompt: "yes" if prompt.startswith("Mark") else keeper(prompt))
    for _ in range(2):
        result = run("probe", url, tmp_path / "out", "--data", log, "--limit", 3, "--judge", "j")
        assert billed("Used", result.output) == counted(used)


def test_a_dry_run_guesses_without_the_server(mock, tmp_path):
    url, _ = mock(lambda *_: (401, {"error": "no key"}))
    result = run("probe", url, tmp_path, "--task", "kv", "--dry-run")
    assert billed("To expect", result.output)[0] == 500
    assert "a guess" in result.output


def diff(*arguments):
    return CliRunner().invoke(app, ["diff", *map(str, arguments)])


@pytest.fixture
def probed(server, tmp_path):
    def probe(name, *options, answer=look_up):
        source = () if "--data" in options else ("--task", "kv")
        assert not run("probe", server(answer)[0], tmp_path / name, *source, *options).exit_code
        return tmp_path / name

    return probe


@pytest.mark.parametrize("items", ["3", "2,3"])
def test_strict_fails_only_the_worse_one(probed, tmp_path, items):
    good = probed("good", "--items", items, "--limit", 14)
    bad = probed("bad", "--items", items, "--limit", 12, answer=lambda p: look_up(p, [2]))
    result = diff(bad, good, "--strict", "--out", tmp_path / "diff")
    assert result.exit_code == 3
    assert "by 100.0 points at position 3" in result.output
    assert "2 questions are in only one" in result.output
    assert "<img" in (tmp_path / "diff" / "report.html").read_text()
    *_, mean = csv.DictReader((tmp_path / "diff" / "changes.csv").read_text().splitlines())
    assert float(mean["change"]) == pytest.approx(-100 / 3, abs=0.01)
    assert diff(good, bad, "--strict").exit_code == 0
    assert diff(bad, good).exit_code == 0


def test_what_cannot_be_paired_is_refused_with_its_cause(probed, log, tmp_path):
    first = probed("first", "--limit", 2, "--items", 2)
    on_the_log = probed("log", "--data", log, "--limit", 2, answer=keeper)
    bare = tmp_path / "bare.jsonl"
    bare.write_text(json.dumps({"question": "Who?", "contexts": ["It rains.", "It snows."]}))
    causes = {
        probed("bare", "--data", bare, answer=keeper): "no accuracy to compare",
        probed("seed", "--limit", 2, "--items", 2, "--seed", 1): "name other questions",
        probed("items", "--limit", 2, "--items", 3): "the same --items",
        on_the_log: "share no question",
        tmp_path / "missing": "no probe's folder",
    }
    for other, cause in causes.items():
        assert cause in str(diff(first, other).exception)
    too_few = diff(on_the_log, on_the_log, "--strict")
    assert too_few.exit_code == 3
    assert "too few to show any loss (the retriever's order)" in too_few.output
    (first / "probe.json").unlink()
    assert "has not finished" in str(diff(first, on_the_log).exception)


@pytest.mark.parametrize("release", ["0.1.0", "68cc251"])
def test_an_earlier_release_is_paired_with_today(probed, tmp_path, release):
    with tarfile.open(RELEASED / f"{release}.tar.xz") as archive:
        members = [member for member in archive if "probe" in Path(member.name).parts]
        archive.extractall(tmp_path, members, filter="data")
    result = diff(probed("new", "--items", 4, "--limit", 3), tmp_path / "probe")
    assert result.exit_code == 0
    assert "+100.0" in result.output


def test_false_alarms_are_rare_and_a_lost_position_is_found():
    random = np.random.default_rng(0)

    def is_worse(loss):
        ease = random.uniform(0.35, 1, 100)  # of each question, for both models
        old = random.random((1, 5, 100)) < ease
        new = random.random((1, 5, 100)) < ease - np.array(loss)[:, None]
        found = changes(*(Marks(100.0 * marks, (1, 2, 3, 4, 5)) for marks in (new, old)))
        return any(change.below_zero for change in found.values())

    assert sum(is_worse([0] * 5) for _ in range(400)) <= 10
    assert sum(is_worse([0, 0, 0.35, 0, 0]) for _ in range(20)) >= 18

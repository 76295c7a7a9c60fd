"""A log without references or gold passages is asked in several orders."""

import json
import re
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from scipy.stats import binomtest

import position_bias
from posbias.errors import InputError
from posbias.tasks.prompts import Prompt
from posbias.tasks.questions import Document
from posbias.tasks.same_answer import same_answer
from position_bias.cli import main


def log(count, scored=0, passages=5):
    for n in range(count):
        contexts = [f"Box {n} holds token{n}x{k}." for k in range(passages)]
        reference = {"reference": f"token{n}x0"} if n < scored else {}
        yield {"user_input": f"What is in box {n}?", "retrieved_contexts": contexts, **reference}


def reads_the_first(prompt):
    return re.search(r"token\w+", prompt)[0]


def reads_all(prompt):
    """Its answer stays, while its wording and its citation follow the order."""
    tokens = re.findall(r"token\w+", prompt)
    place = tokens.index(best := min(tokens)) + 1
    return best if place == 1 else f"According to Document [{place}], it contains {best}."


def probe(model, rows, **options):
    return position_bias.probe(lambda prompts: list(map(model, prompts)), data=rows, **options)


@pytest.fixture
def served(mock, command):
    """`run(*options)` probes log.jsonl. The server fails once `state` has no request left."""
    state = {"left": 10**6}

    def reply(number, body):
        if number > state["left"]:
            return 402, {"error": {"message": "no credit"}}
        prompt = body["messages"][-1]["content"]
        text = "Yes." if prompt.startswith("Mark") else reads_the_first(prompt)
        usage = {"prompt_tokens": len(prompt) // 3, "completion_tokens": 2}
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return 200, {"choices": [choice], "usage": usage}

    url, seen = mock(reply)
    Path("log.jsonl").write_text("\n".join(map(json.dumps, log(20))))
    line = f"--url {url} --model m --data log.jsonl --out out --concurrency 1".split()
    return lambda name, *options: command(main, name, *line, *options), seen, state


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Paris", "According to Document [3], it is Paris.", True),
        ("Document 1 says Paris.", "The last document says Paris.", True),
        ("It was completed in 1889.", "Construction finished in 1889", True),
        ("three", "There are 3.", True),
        ("Yes, it is open.", "Yes.", True),
        ("I don't know.", "The documents do not mention that.", True),
        ("Oslo", "It is Oslo.", True),
        ("答案是北京。", "北京", True),
        ("Paris", "Lyon", False),
        ("Oslo", "Rome is larger than Oslo.", False),
        ("June 18, 2018", "June 19, 2018", False),
        ("John Smith", "John Doe", False),
        ("Smith won in 1990.", "Jones took it in 1990.", False),
        ("Mr Smith said red.", "Mr Smith said blue.", False),
        ("Yes, it is open.", "No, it is open later.", False),
        ("It is Paris.", "It is not Paris.", False),
        ("Paris", "I don't know.", False),
        ("北京", "南京", False),
        ("A", "B", False),
    ],
)
def test_rewording_is_no_change(first, second, same):
    passages = Document("Smith won, and said red."), Document("Jones said blue.")
    prompt = Prompt("Which is larger, Oslo or Rome?", passages)
    assert same_answer(first, second, prompt) is same_answer(second, first, prompt) is same


def test_a_model_that_reads_the_first_passage_is_told_from_one_that_reads_all():
    biased = probe(reads_the_first, list(log(50)))
    assert biased.conclusion.startswith("the order changes answers")
    assert biased.reordered.value > 66 and biased.repeated.value == 0
    assert "50 of the records read had no reference answer (name yours" in biased.text
    steady = probe(reads_all, list(log(50)))
    assert steady.conclusion.startswith("steady") and steady.reordered.value == 0
    assert probe(reads_all, list(log(50)), limit=5).conclusion.startswith("undecided")


def test_a_model_that_samples_is_not_blamed_on_the_order():
    random = Random(0)
    found = probe(lambda prompt: "Lyon" if random.random() < 0.2 else "Paris", list(log(100)))
    assert not found.excess.above_zero and found.reordered.value > 15
    exact = binomtest(round(found.repeated.value), 100).proportion_ci()
    assert found.repeated[1:] == pytest.approx((100 * exact.low, 100 * exact.high), abs=0.2)


def test_silence_and_one_answer_for_all_do_not_pass_for_steadiness():
    silent = probe(lambda prompt: "", list(log(50)))
    assert silent.reordered is None and silent.conclusion.startswith("undecided")
    assert "250 of 250 responses" in silent.html()
    assert "whatever the question" in probe(lambda prompt: "Unknown", list(log(50))).text


def test_two_passages_have_one_other_order_and_one_has_none():
    orders = [sample["order"] for sample in probe(reads_all, list(log(1, passages=2))).samples]
    assert orders == ["as logged", "as logged, again", "reversed"]
    with pytest.raises(InputError, match="holds no question"):
        probe(reads_all, list(log(3, passages=1)))


@pytest.mark.parametrize("items", [None, [3, 5]])
def test_a_log_with_some_gold_gets_both_results(items):
    found = probe(reads_the_first, list(log(30, scored=10)), items=items, min_accuracy=50)
    assert found.passed is False
    assert set(found.to_pandas().n) == {10} and set(found.to_pandas("orders").n) == {20}
    assert "cannot be scored: the order changes answers" in found.html()


def test_gold_in_every_place_is_no_refusal():
    rows = [row | {"reference": "holds"} for row in log(3)]
    assert len(probe(reads_all, rows).samples) == 15


def test_a_server_gets_the_repeats_and_a_stopped_probe_resumes(served):
    run, seen, state = served
    state["left"] = 40
    assert run("probe")[0] == 1 and not Path("out/orders.json").exists()
    kept = len(Path("out/orders/samples.jsonl").read_text().splitlines())
    state["left"], before = 10**6, len(seen)
    code, output = run("probe")
    assert code == 0 and kept > 30 and 100 - kept <= len(seen) - before <= 102 - kept, output
    sent = Counter(body["messages"][-1]["content"] for _, body in seen[before:])
    assert sum(count == 2 for count in sent.values()) >= 11
    stored = json.loads(Path("out/orders.json").read_text())
    assert (stored["format"], len(stored["changed"]), stored["repeated"]["value"]) == (1, 20, 0)
    before = len(seen)
    assert run("probe")[0] == 0 and len(seen) == before


def test_an_answer_that_is_cut_off_within_a_word_is_no_change(mock):
    def reply(number, body):
        is_cut = reads_the_first(body["messages"][-1]["content"]).endswith("x0")
        text, finish = ("It opens on May 18, 201", "length") if is_cut else ("May 18, 2018", "stop")
        return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish}]}

    found = position_bias.probe("m", url=mock(reply)[0], data=list(log(2)))
    assert found.reordered.value == 0 and "were cut off" in found.text


def test_a_dry_run_gives_the_bill(served):
    run, seen, _ = served
    code, output = run("probe", "--dry-run", "--limit", 10)
    assert code == 0 and "50 prompts" in output and len(seen) < 10
    expected = re.search(r"about (\d+) requests, ([\d,]+) prompt", output)
    assert run("probe", "--limit", 10)[0] == 0
    used = json.loads(Path("out/orders.json").read_text())["usage"]
    assert int(expected[1]) == pytest.approx(used["requests"], rel=0.25)
    assert int(expected[2].replace(",", "")) == pytest.approx(used["prompt_tokens"], rel=0.25)


def test_a_judge_decides_what_is_the_same_answer(served):
    code, output = served[0]("probe", "--judge", "j", "--limit", 3)
    assert code == 0 and "changes 0.0% of the answers" in output and "model-labelled" in output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("probe --min-accuracy 0", "need an accuracy"),
        ("probe --max-gap 100", "need an accuracy"),
        ("compare", "`position-bias probe` does not"),
    ],
)
def test_what_needs_an_accuracy_says_so_before_any_request(served, line, message):
    run, seen, _ = served
    code, output = run(*line.split())
    assert code == 1 and message in output and not seen


def test_weights_answer_a_repeat_alike(saved):
    found = position_bias.probe(saved(), data=list(log(2, passages=3)), max_new_tokens=4)
    assert len(found.samples) == 10 and found.repeated.value == 0

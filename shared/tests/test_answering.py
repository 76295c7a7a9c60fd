"""A cure that makes several calls to the model for one question."""

import json
import re
from dataclasses import replace

import pytest

from posbias.api import Subject, evaluate
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.sweep import Sweep
from posbias.models.function_backend import FunctionBackend
from posbias.tasks.task import open_task

SWEEP = Sweep(model="tiny:llama", items=4, limit=3, positions=(1, 4))
LISTS = open_task(SWEEP)


def first_pair_only(prompts):
    """A model that finds a value only in the first pair."""
    firsts = [re.search(r'"(\w+)": "(\w+)"', prompt).groups() for prompt in prompts]
    asked = [re.search(r'Key: "(\w+)', prompt)[1] for prompt in prompts]
    return [v if key == wanted else "no" for (key, v), wanted in zip(firsts, asked, strict=True)]


def each_item_alone(prompts, generate):
    responses = generate([replace(p, items=(item,)) for p in prompts for item in p.items])
    found = iter(responses)
    by_prompt = [[next(found) for _ in prompt.items] for prompt in prompts]
    return [max(said, key=lambda response: response != "no") for said in by_prompt]


def accuracy(scores):
    return [estimate.value for estimate in scores.curve("guarded").values()]


def samples(folder):
    return [json.loads(line) for line in (folder / "samples.jsonl").read_text().splitlines()]


def test_several_calls_cure_what_one_cannot_and_come_in_batches():
    sizes = []

    def respond(prompts):
        sizes.append(len(prompts))
        return first_pair_only(prompts)

    subject = Subject(SWEEP, respond)
    assert accuracy(evaluate(subject, LISTS)) == [100, 0]
    assert accuracy(evaluate(subject.answering(each_item_alone), LISTS)) == [100, 100]
    assert sizes == [6, 12]  # a question's two positions make the same four calls


def test_a_stop_in_the_midst_of_a_batch_loses_no_call(tmp_path):
    asked, stop_at = [], [5]

    def respond(prompts):
        if len(asked) in stop_at:
            raise KeyboardInterrupt
        asked.extend(prompts)
        return first_pair_only(prompts)

    def through_one_at_a_time(folder):
        subject = Subject(SWEEP, respond, batch_size=1).answering(each_item_alone)
        evaluate_into(folder, subject, LISTS)

    with pytest.raises(KeyboardInterrupt):
        through_one_at_a_time(tmp_path / "stopped")
    stop_at.clear()
    through_one_at_a_time(tmp_path / "stopped")
    assert len(asked) == len(set(asked)) == 12
    through_one_at_a_time(tmp_path / "whole")
    assert samples(tmp_path / "stopped") == samples(tmp_path / "whole")


def test_on_weights_the_second_of_two_calls_gives_the_plain_samples(tmp_path):
    def drafting(prompts, generate):
        drafts = generate([f"Say {prompt.question}" for prompt in prompts], max_new_tokens=2)
        assert all(len(draft) <= 2 for draft in drafts) and any(drafts)
        return generate(prompts)

    evaluate_into(tmp_path / "plain", Subject(SWEEP), LISTS)
    evaluate_into(tmp_path / "cured", Subject(SWEEP).answering(drafting), LISTS)
    plain, cured = samples(tmp_path / "plain"), samples(tmp_path / "cured")
    for name in ("response", "flags"):
        assert [sample[name] for sample in plain] == [sample[name] for sample in cured]
    assert not {sample["key"] for sample in plain} & {sample["key"] for sample in cured}


def test_cures_act_in_their_order():
    asked = []

    def respond(prompts):
        asked.extend(prompts)
        return ["no"] * len(prompts)

    def marked(mark):
        return lambda prompt: replace(prompt, template=prompt.template + mark)

    def twice(prompts, generate):
        generate(list(map(marked("b"), prompts)))
        return generate(list(map(marked("c"), prompts)))

    subject = Subject(SWEEP, respond).rewritten(marked("a")).answering(twice).rewritten(marked("d"))
    evaluate(subject, LISTS.changed(limit=1, positions=(1,)))
    assert [prompt[-3:] for prompt in asked] == ["abd", "acd"]


def test_a_refused_call_is_flagged_and_asked_again(tmp_path, monkeypatch):
    subject = Subject(SWEEP, first_pair_only).answering(lambda prompts, generate: generate(prompts))
    usual = FunctionBackend.generate

    def refusing(*arguments):
        return (replace(done, text="", refused=True) for done in usual(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(FunctionBackend, "generate", refusing)
        evaluate_into(tmp_path, subject, LISTS)
    assert all("refused" in sample["flags"] for sample in samples(tmp_path))
    assert accuracy(evaluate_into(tmp_path, subject, LISTS)) == [100, 0]


def test_one_call_that_ends_in_its_reasoning_raises_the_budget_of_all(monkeypatch):
    usual = FunctionBackend.generate

    def reasoning(backend, prompts, decoding):
        for done in usual(backend, prompts, decoding):
            is_cut = done.text != "no" and decoding.max_new_tokens < 100
            yield replace(done, text="<think>", ran_out=True) if is_cut else done

    monkeypatch.setattr(FunctionBackend, "generate", reasoning)
    subject = Subject(SWEEP, first_pair_only).answering(each_item_alone)
    assert accuracy(evaluate(subject, LISTS.changed(scoring="guarded"))) == [100, 100]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda prompts, generate: generate(prompts)[1:], "list of 6 prompts, and must return"),
        (lambda prompts, generate: generate(prompts[0].text), "takes a list of prompts"),
    ],
)
def test_a_wrong_use_is_named(answer, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(Subject(SWEEP, first_pair_only).answering(answer), LISTS)

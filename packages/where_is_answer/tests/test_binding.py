"""Binding and identification, against a naive loop on stock transformers."""

import numpy as np
import pytest
import torch

from posbias.evaluation.marks import Marks
from posbias.models.tiny import tiny_model, tiny_tokenizer
from where_is_answer.binding import under_other_titles, with_binding
from where_is_answer.data.corpus import PlacedQuestion
from where_is_answer.recall import at_sentences
from where_is_answer.samples import Wording

NAMES = ("Up", "Rain Man", "C++ (Again)!", "Her", "Élan")


def about(title, text="Who directed {}?", answer="Ann Lee"):
    return PlacedQuestion(text.format(title.removesuffix(" (film)")), (answer,), 0, title)


@torch.no_grad()
def naive_score(model, tokenizer, question, answer):
    turns = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    ids = tokenizer.encode(prompt + answer, add_special_tokens=False)
    logs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return sum(logs[n - 1, ids[n]].item() for n in range(len(ids) - len(answer), len(ids)))


def test_both_measures_equal_a_naive_loop():
    model, tokenizer = tiny_model("llama"), tiny_tokenizer()
    forms = ("Who directed {}?", "{} stars whom?", "Who scored {}?")
    asked = [(name, form, f"Bo {n}{name[1]}x") for name in NAMES for n, form in enumerate(forms)]
    questions = [about(f"{name} (film)", form, answer) for name, form, answer in asked]
    unnamed = about("Up (film)", "Who made it?")
    found = with_binding({}, model, Wording(tokenizer, model.config), [unnamed, *questions])

    binding, identification = [], []
    for own, form, answer in asked:
        scores = {name: naive_score(model, tokenizer, form.format(name), answer) for name in NAMES}
        identification.append(100 * (max(scores, key=scores.get) == own))
        binding.append(scores.pop(own) - np.mean(list(scores.values())))
    assert found["binding"] == pytest.approx([None, *binding], abs=0.011)
    assert found["identification"] == [None, *identification]
    assert np.ptp(binding) > 0.5
    assert set(identification) == {0, 100}
    assert found["about"] == [0, *np.repeat(range(5), 3)]


def test_four_other_titles_are_drawn_alike_each_time():
    questions = [about(f"Film {n}") for n in range(30)]
    versions = under_other_titles(questions)
    assert versions == under_other_titles(questions)
    for question, asked in zip(questions, versions, strict=True):
        assert asked[0] == question
        assert len(set(asked)) == 5
        assert {version.text for version in asked} <= {q.text for q in questions}
    assert len({version.text for asked in versions for version in asked[1:]}) > 20


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        ("Who made up Up, at Upton?", "Ann", "Who made up Her, at Upton?"),
        ("Who made UP?", "Ann", "Who made Her?"),
        ("Upの監督は?", "Ann", "Herの監督は?"),
        ("Who lives in Upton?", "Ann", None),
        ("What is the sequel of Up?", "Up 2", None),
    ],
)
def test_only_a_whole_title_is_replaced_and_none_that_the_answer_repeats(text, answer, expected):
    asked, _ = under_other_titles([about("Up", text, answer), about("Her")])
    assert [version.text for version in asked[1:]] == ([expected] if expected else [])


def test_a_lone_title_and_no_title_give_no_figure():
    assert under_other_titles([about("Up"), about("")]) == [[], []]


def test_each_document_counts_once():
    marks = Marks(np.array([[[1, 2, 6, np.nan, 10, np.nan]]]))
    positions, about = np.array([1, 1, 2, 1, 2, 1]), [4, 4, 4, 1, 0, 0]
    assert at_sentences(marks, positions, [], about).values.tolist() == [[[10, 3]]]
    assert at_sentences(marks, positions, [1], about).values.tolist() == [[[1.5]]]
    assert at_sentences(marks, positions, [3], about).questions == 0

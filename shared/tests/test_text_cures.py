"""The cures that need no training, on models whose bias is known."""

import json
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch

from posbias.api import Document, Fitted, Prompt, Subject, evaluate
from posbias.cures.attention_sort import AttentionSort, _without_outliers, item_scores, token_parts
from posbias.cures.cure import NOT_FITTED
from posbias.cures.reorder import Reorder, best_places, reordered
from posbias.cures.repeat_question import RepeatQuestion
from posbias.cures.top_k import TopK
from posbias.cures.uniform import UniformScale
from posbias.errors import InputError
from posbias.evaluation.marks import Marks
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.tasks.questions import split_of
from posbias.tasks.task import open_task

SWEEP = Sweep(model="tiny:llama", items=9, limit=6)
LISTS = open_task(SWEEP)


def knowing(can_read):
    """Finds a value if `can_read` its pair's index, of so many pairs."""

    def respond(prompts):
        for prompt in prompts:
            pairs, key = (
                dict(re.findall(r'"(\w+)": "(\w+)"', prompt)),
                re.findall(r'Key: "(\w+)', prompt)[0],
            )
            yield (
                pairs[key]
                if key in pairs and can_read(list(pairs).index(key), len(pairs))
                else "no"
            )

    return Subject(SWEEP, respond)


def fitted(cure, subject, folder):
    found = Fitted(folder, cure.fit(subject, LISTS, folder, 0))
    return found, Marks.of(evaluate(cure.apply(subject, found), LISTS)).values.mean()


@pytest.mark.parametrize("best", [0, 4, 8])
def test_reorder_takes_the_best_position_of_the_models_own_curve(tmp_path, best):
    cure = Reorder(examples=4)
    found, accuracy = fitted(cure, knowing(lambda index, _: index == best), tmp_path)
    assert accuracy == 100 and f"at positions {best + 1}, " in cure.advice(found)


def test_reordering_keeps_every_item_and_follows_the_curve():
    random = Random(0)
    for _ in range(50):
        items = tuple(Document(str(n)) for n in range(random.randint(0, 12)))
        curve = {"depths": [0, 0.5, 1], "accuracy": [random.random() for _ in range(3)]}
        accuracy = np.interp(np.linspace(0, 1, len(items)), *curve.values())
        curve["items"] = 9
        placed = reordered(lambda p: range(len(p.items)), curve, Prompt("?", items)).items
        by_rank = [accuracy[placed.index(item)] for item in items]
        assert len(placed) == len(items) and by_rank == sorted(by_rank, reverse=True)


@pytest.mark.parametrize(("can_read", "k"), [(lambda _, n: n <= 3, 1), (lambda _, n: n >= 4, 5)])
def test_top_k_takes_the_smallest_k_that_does_best(tmp_path, can_read, k):
    found, accuracy = fitted(TopK(examples=4), knowing(can_read), tmp_path)
    assert (found.result["k"], accuracy) == (k, 100)


@pytest.mark.parametrize("can_read", [lambda i, n: i >= n - 3, lambda i, _: i < 3])
def test_reorder_holds_for_more_items_than_it_was_fitted_on(tmp_path, can_read):
    cure = Reorder(examples=4)
    found, _ = fitted(cure, knowing(can_read), tmp_path)
    longer = evaluate(cure.apply(knowing(can_read), found), LISTS.changed(items=20))
    assert Marks.of(longer).values.mean() == 100


@pytest.mark.parametrize("kind", [TopK, Reorder])
def test_a_cure_that_was_measured_with_bm25_keeps_to_it(tmp_path, kind):
    subject = knowing(lambda index, _: index == 0)
    found, _ = fitted(cure := kind(examples=4), subject, tmp_path)
    items = Document("Rain."), Document("The mill.")
    asked = Prompt("Which mill?", items, is_ranked=True)
    assert cure.apply(subject, found).rewrite(asked).items[0] == items[1]


def test_a_retrievers_order_is_trusted_over_bm25():
    top = TopK().apply(knowing(max), Fitted(Path(), {"k": 1})).rewrite
    items = Document("Rain."), Document("The mill.")
    assert top(Prompt("Which mill?", items)).items == items[1:]
    assert top(Prompt("Which mill?", items, is_ranked=True)).items == items[:1]


@pytest.mark.parametrize("template", ["A {search_results} B {question}", "A {text} B {question}"])
def test_the_question_is_also_asked_first(template):
    twice = RepeatQuestion().apply(knowing(max), NOT_FITTED).rewrite
    text = twice(Prompt("Why {text}?", (Document("So."),), template=template)).text
    assert re.fullmatch(r"A Question: Why \{text\}\?\n\n.*So\. B Why \{text\}\?", text)


def test_the_uniform_scale_is_the_best_on_the_search_split(tmp_path, monkeypatch):
    def best_near_point_seven(folder, subject, task, split, seed):
        assert (split, task.positions) == ("search", [1, 5, 9])
        right = 10 - round(10 * min(1, abs(subject.patches[0].rope_scales[0] - 0.7)))
        return Scores(items=9, guarded={1: "1" * right + "0" * (10 - right)})

    monkeypatch.setattr("posbias.cures.uniform.evaluate_into", best_near_point_seven)
    subject, cure = Subject(SWEEP), UniformScale()
    found = Fitted(tmp_path, cure.fit(subject, LISTS, tmp_path, 0))
    assert cure.apply(subject, found).patches[0].rope_scales == (0.7,) * 3


@torch.no_grad()
@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize(
    ("family", "changes"), [("llama", {}), ("mistral", {"sliding_window": 60})]
)
def test_attention_scores_equal_those_of_two_whole_passes(family, changes, chat):
    model = tiny_model(family, **changes)
    encoder = Subject(SWEEP, loaded=(model, tiny_tokenizer())).encoder(chat=chat)
    items = tuple(map(Document, ("Rain fell.", "The </s> mill.", "x")))
    found = item_scores(model, encoder, prompt := Prompt("Which mill?", items))

    start, *parts, _ = token_parts(encoder, prompt)
    head = len(start) + sum(map(len, parts))
    model.set_attn_implementation("eager")

    def received(question):
        ids = torch.tensor([encoder.encode(Prompt(question, items).text)])
        maps = torch.cat(model(ids, output_attentions=True).attentions)
        return maps[:, :, head:, len(start) : head].sum(dim=(0, 1)).mean(dim=0)

    by_item = (received("Which mill?") - received("N/A")).split([len(part) for part in parts])
    expected = [sum(c for c in own if c > own.mean() - 2 * own.std()) for own in by_item]
    assert found.tolist() == pytest.approx([float(e) for e in expected], abs=1e-4)


def test_an_item_of_one_token_or_of_equal_scores_keeps_its_score():
    assert [_without_outliers(torch.full([n], 2.0)).sum() for n in (1, 3)] == [2, 6]


def test_attention_sort_puts_the_most_attended_item_at_the_best_position():
    curve = {"items": 9, "depths": [0, 1], "accuracy": [0, 100], "chat": False}
    subject = AttentionSort().apply(Subject(SWEEP), Fitted(Path(), curve))
    prompt = LISTS.trial(next(LISTS.questions_in("test", 0)), 5).parts
    scores = item_scores(subject.loaded[0], subject.encoder(chat=False), prompt)
    assert subject.rewrite(prompt).items == tuple(prompt.items[n] for n in scores.argsort())


def test_after_top_k_the_order_is_learnt_among_the_items_that_stay(tmp_path):
    shortened = TopK().apply(knowing(lambda index, n: index == n - 1), Fitted(Path(), {"k": 3}))
    found, accuracy = fitted(cure := Reorder(examples=4), shortened, tmp_path)
    assert accuracy == 100 and cure.advice(found).endswith("positions 3, 1, 2.")


def test_attention_sort_refuses_a_question_that_comes_first(tmp_path):
    (template := tmp_path / "first.txt").write_text("Key: {key}\n{formatted_kv_records}")
    with pytest.raises(InputError, match="the question follows the items"):
        AttentionSort().fit(Subject(SWEEP), LISTS.changed(template=str(template)), tmp_path, 0)


def test_items_that_are_joined_into_one_text_keep_their_titles():
    prompt = Prompt("k", (Document("v", "k"), Document("So.")), "kv", "{text} {key}?")
    assert prompt.text == "k: v So. k?"


def test_reorder_is_fitted_on_a_logs_longest_records(tmp_path):
    questions = [f"Who keeps tower {n}?" for n in range(60)]
    short = next(question for question in questions if split_of(question) == "search")
    with (path := tmp_path / "log.jsonl").open("w") as file:
        for n, question in enumerate(questions):
            texts = [f"Ada{n}x keeps it.", *(f"Shed {n}-{k} is empty." for k in range(4))]
            texts = texts[: 2 if question == short else 5]
            print(
                json.dumps({"query": question, "contexts": texts, "answer": f"Ada{n}x"}), file=file
            )

    def reads_the_third(prompts):
        return ["".join(re.findall(r"\[3\] (Ada\w+)", prompt)) for prompt in prompts]

    sweep = Sweep(model="m", data=str(path))
    found = Reorder().fit(Subject(sweep, reads_the_third), open_task(sweep), tmp_path / "fit", 0)
    assert best_places(found, 5)[0] == 2

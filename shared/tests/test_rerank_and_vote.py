"""The two cures that add to what a server does: a cross-encoder, and a vote over orders."""

import re
import shutil
from itertools import permutations
from string import ascii_lowercase, digits

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSequenceClassification, BertConfig, BertTokenizer

from posbias.api import Document, Fitted, Prompt, Subject, evaluate
from posbias.cures.cure import NOT_FITTED
from posbias.cures.rerank import CrossEncoder, Rerank
from posbias.cures.vote import Vote, commonest, in_orders
from posbias.errors import InputError
from posbias.evaluation.marks import Marks
from posbias.evaluation.sweep import Sweep
from posbias.tasks.task import open_task

SWEEP = Sweep(model="tiny:llama", items=9, limit=12)
LISTS = open_task(SWEEP)


def knowing(can_read):
    """Finds a value if `can_read` its pair's index, of so many pairs, and else gives the last."""

    def respond(prompt):
        pairs = dict(re.findall(r'"(\w+)": "(\w+)"', prompt))
        key, keys = re.search(r'Key: "(\w+)', prompt)[1], list(pairs)
        is_found = key in pairs and can_read(keys.index(key), len(keys))
        return pairs[key if is_found else keys[-1]] + '"'

    return Subject(SWEEP, lambda prompts: list(map(respond, prompts)))


def accuracy(subject, task=LISTS):
    return Marks.of(evaluate(subject, task)).values.mean()


@pytest.fixture
def ranker(tmp_path):
    letters = [*ascii_lowercase, *digits]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "max_position_embeddings": 40, "initializer_range": 0.5}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(tokens), num_labels=1, **sizes)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path / "ranker")
    BertTokenizer({token: n for n, token in enumerate(tokens)}).save_pretrained(tmp_path / "ranker")
    return str(tmp_path / "ranker")


def test_the_rankers_best_stay_and_go_where_the_model_does_best(ranker, tmp_path):
    cure = Rerank(ranker=ranker, examples=2)
    result = cure.fit(knowing(lambda *_: True), LISTS, tmp_path, 0)
    result |= {"k": 3, "items": 3, "depths": [0, 0.5, 1], "accuracy": [50, 10, 90]}
    rewrite = cure.apply(knowing(max), Fitted(tmp_path, result)).rewrite

    model = AutoModelForSequenceClassification.from_pretrained(ranker)
    tokenizer = BertTokenizer.from_pretrained(ranker)

    def score(text):
        pair = tokenizer("why", text, truncation=True, max_length=40, return_tensors="pt")
        return model(**pair).logits.item()

    texts = [f"{letter}{n}" * (n + 1) for n, letter in enumerate(ascii_lowercase[:20])]
    first, second, third, *_ = sorted(texts, key=score, reverse=True)
    for order, is_ranked in ((texts, True), (texts[::-1], False)):
        prompt = Prompt("why", tuple(map(Document, order)), is_ranked=is_ranked)
        assert [item.text for item in rewrite(prompt).items] == [second, third, first]

    shutil.rmtree(ranker)
    with pytest.raises(InputError, match="no longer holds the ranker"):
        cure.apply(knowing(max), Fitted(tmp_path, result))


def test_rerank_fits_its_k_and_then_the_order_of_so_many(ranker, tmp_path, monkeypatch):
    def gold_second(self, question, passages):
        gold = next(passage for passage in passages if passage.startswith(question))
        return dict.fromkeys(passages, 0) | {gold: 1, min(passages - {gold}): 2}

    monkeypatch.setattr(CrossEncoder, "_scores", gold_second)
    subject, cure = knowing(lambda _, items: items <= 3), Rerank(ranker=ranker, examples=4)
    fitted = Fitted(tmp_path, cure.fit(subject, LISTS, tmp_path, 0))
    assert (fitted.result["k"], fitted.result["items"]) == (2, 2)
    assert accuracy(subject) == 20 and accuracy(cure.apply(subject, fitted)) == 100


def test_a_ranker_that_cannot_be_had_is_an_obstacle_and_no_failure(ranker):
    assert Rerank(ranker=ranker).obstacle(knowing(max)) is None
    assert "needs its ranker, no/such: neither" in Rerank(ranker="no/such").obstacle(knowing(max))


def test_a_vote_lifts_the_position_that_the_model_cannot_read():
    subject, middle = knowing(lambda index, _: index != 4), LISTS.changed(positions=(5,))
    assert accuracy(subject, middle) == 0
    assert accuracy(Vote().apply(subject, NOT_FITTED), middle) == 100


@given(st.integers(0, 4), st.integers(2, 9), st.text(max_size=3))
def test_the_orders_differ_and_keep_every_item(items, count, question):
    prompt = Prompt(question, tuple(Document(str(n)) for n in range(items)))
    orders = [asked.items for asked in in_orders(prompt, count)]
    possible = set(permutations(prompt.items))
    assert orders[0] == prompt.items and set(orders) <= possible
    assert len(orders) == len(set(orders)) == min(count, len(possible))


@pytest.mark.parametrize(
    ("responses", "winner"),
    [
        (["Rome", "Oslo.", "the oslo"], 1),
        (["Rome", "It is Oslo", "Oslo, in Norway", "Oslo"], 3),
        (["Rome", "Oslo"], 0),
        (["", "", "<think>Oslo", "Rome"], 3),
        (["Rome", "<think>Rome?</think>\nOslo", "The answer is:\nOslo\nSo it says."], 1),
        (["東京", "大阪", "大阪。"], 1),
        ([f"Let me check.\n\n{city}" for city in ("Rome", "Oslo", "Oslo")], 1),
        (["", ""], 0),
    ],
)
def test_the_commonest_answer(responses, winner):
    assert commonest(responses) == responses[winner]


def test_what_follows_a_quoted_value_has_no_vote():
    assert commonest(['a1", x y z', 'b2", x y z', 'b2"}'], in_quotes=True).startswith("b2")

"""PEAR against naive loops over whole sequences."""

from copy import deepcopy
from itertools import product

import pytest
import torch

from posbias.api import Fitted, Subject
from posbias.cures import pear
from posbias.cures.pear import PEAR, head_scores, repeated_tokens
from posbias.errors import InputError
from posbias.models.interface import Source
from posbias.models.tiny import tiny_model, tiny_tokenizer

SUBJECT = Subject(Source(model="tiny:llama"))
SMALL = PEAR(heads=4, probes=((6, 5), (8, 3)), steps=5, batch_size=3, tokens=6, learning_rate=0.05)
HEADS, SIZE = 4, 16


@torch.no_grad()
def naive_scores(model, ids):
    """Every head is given its clean queries, keys and values, at all tokens."""
    attentions = [layer.self_attn for layer in model.model.layers]
    parts = [part for a in attentions for part in (a.q_proj, a.k_proj, a.v_proj)]
    at, clean = ids.shape[1] - 2, {}

    def measure():
        logits = model(ids).logits[:, at]
        return (logits[range(len(ids)), ids[:, at + 1]] - logits.mean(-1)).mean()

    hooks = [p.register_forward_hook(lambda p, _, out: clean.setdefault(p, out)) for p in parts]
    unpatched, scores = measure(), []
    for attention, head in product(attentions, range(HEADS)):

        def average(_, inputs, head=head):
            outputs = inputs[0].clone().view(len(ids), -1, HEADS, SIZE)
            outputs[:, at, head] = outputs[:, at, head].mean(0)
            return outputs.flatten(2)

        with attention.o_proj.register_forward_pre_hook(average):
            scores.append(measure() - unpatched)
    for hook in hooks:
        hook.remove()
    return torch.stack(scores)


@pytest.mark.parametrize("family", ["llama", "qwen3", "gemma3_text"])
def test_the_scores_are_those_of_patching_whole_sequences(family):
    model = tiny_model(family)
    ids = repeated_tokens(SUBJECT, 5, 7, torch.Generator().manual_seed(0))
    assert ids[:, :7].equal(ids[:, 7:]) and ids.min() > 1
    expected = naive_scores(model, ids)
    assert expected.abs().min() > 1e-4
    assert head_scores(model, ids) == pytest.approx(expected.tolist(), abs=1e-5)


def test_the_cured_model_is_that_of_a_naive_training_and_comes_off_again(tmp_path):
    model, random = tiny_model("llama"), torch.Generator().manual_seed(3)
    scores = sum(naive_scores(model, repeated_tokens(SUBJECT, *p, random)) for p in SMALL.probes)
    heads = [divmod(index, HEADS) for index in scores.topk(4).indices.tolist()]
    factors = torch.ones(4, requires_grad=True)

    def weights():
        own = {name: w.detach() for name, w in model.named_parameters() if "o_proj" in name}
        for (layer, head), factor in zip(heads, factors, strict=True):
            is_head = torch.arange(HEADS * SIZE) // SIZE == head
            name = f"model.layers.{layer}.self_attn.o_proj.weight"
            own[name] = own[name] * torch.where(is_head, factor, 1)
        return own

    optimizer = torch.optim.AdamW([factors], lr=0.05)
    for _ in range(5):
        ids = repeated_tokens(SUBJECT, 3, 6, random)
        labels = ids.masked_fill(torch.arange(12) < 6, -100)
        optimizer.zero_grad()
        torch.func.functional_call(model, weights(), (ids,), {"labels": labels}).loss.backward()
        optimizer.step()

    before = deepcopy(model.state_dict())
    subject = Subject(Source(model="own"), loaded=(model, tiny_tokenizer()))
    result = SMALL.fit(subject, None, tmp_path, seed=3)
    assert [tuple(found[:2]) for found in result["heads"]] == heads
    assert [found[2] for found in result["heads"]] == pytest.approx(factors.tolist(), abs=1e-4)
    assert (factors - 1).abs().max() > 0.05
    expected = before | weights()
    with SMALL.apply(subject, Fitted(tmp_path, result)).model() as cured:
        torch.testing.assert_close(dict(cured.state_dict()), dict(expected), atol=1e-4, rtol=0)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert all(weight.requires_grad for weight in model.parameters())


def test_a_stopped_fit_goes_on_where_it_was(tmp_path, monkeypatch):
    whole = SMALL.fit(SUBJECT, None, tmp_path / "whole", 0)
    usual, steps = pear.copying_loss, []

    def stopping_once(*arguments):
        steps.append(None)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return usual(*arguments)

    monkeypatch.setattr(pear, "copying_loss", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        SMALL.fit(SUBJECT, None, tmp_path, 0)
    monkeypatch.setattr(pear, "head_scores", pytest.fail)
    assert SMALL.fit(SUBJECT, None, tmp_path, 0) == whole and len(steps) == 6


def test_other_layers_and_another_models_factors_are_refused(tmp_path):
    assert PEAR().obstacle(SUBJECT) is None
    assert "o_proj" in PEAR().obstacle(Subject(Source(model="tiny:gpt2")))
    for result in ({"shape": [4, 4], "heads": []}, {"shape": [3, 4], "heads": [[0, 4, 0.5]]}):
        with pytest.raises(InputError, match="a model of another shape"):
            PEAR().apply(SUBJECT, Fitted(tmp_path, result))

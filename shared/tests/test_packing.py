"""Packed samples, attention dropout and sampling, against stock transformers."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention
from transformers import modeling_flash_attention_utils as flash
from transformers.utils import is_flash_attn_4_available

from posbias.models.decoding import Sampled
from posbias.models.sampling import Sampler
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.training.attention import check_flash, set_attention_dropout, use_flash_if_possible
from posbias.training.forward import pack, response_logits
from posbias.training.objective import Example

IDS = torch.randint(2, 258, (400,), generator=torch.Generator().manual_seed(0)).tolist()
SIZES = [(1, 1), (5, 90), (30, 4), (2, 60), (9, 9), (1, 70), (20, 3)]
EXAMPLES = [Example(IDS[n : n + a], IDS[-b - n :][:b]) for n, (a, b) in enumerate(SIZES)]


def alone(model):
    ids = (torch.tensor([e.inputs], device=model.device) for e in EXAMPLES)
    return torch.cat(
        [model(i).logits[0, -len(e.response) :] for i, e in zip(ids, EXAMPLES, strict=True)]
    )


def packed(model):
    return torch.cat(response_logits(model, model.lm_head, EXAMPLES, model.config))


def gradient(model, logits):
    parts = torch.autograd.grad(logits.square().mean(), list(model.parameters()))
    return torch.cat([part.flatten() for part in parts])


@given(st.lists(st.integers(1, 300), min_size=1, max_size=30), st.booleans())
def test_each_sequence_lies_whole_at_its_start(lengths, one_row):
    sequences = [[number] * length for number, length in enumerate(lengths)]
    ids, positions, starts = pack(sequences, one_row=one_row)
    assert sum(map(len, ids)) == sum(lengths) and all(ids) and (len(ids) == 1 or not one_row)
    for sequence, (row, column) in zip(sequences, starts, strict=True):
        assert ids[row][column:][: len(sequence)] == sequence
        assert positions[row][column:][: len(sequence)] == list(range(len(sequence)))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {}),
        ("mistral", {"sliding_window": 16}),
        ("qwen2", {}),
        ("qwen3", {}),
        ("gpt2", {}),
    ],
)
def test_packing_changes_neither_logits_nor_gradients(family, changes, attention):
    model = tiny_model(family, **changes)
    model.set_attn_implementation(attention)
    found, expected = packed(model), alone(model)
    assert torch.allclose(found, expected, atol=1e-4)
    assert torch.allclose(gradient(model, found), gradient(model, expected), atol=1e-4)


@pytest.fixture
def bounds(monkeypatch):
    """transformers' own code finds each sample's bounds. Only the kernel is a stand-in."""
    found = []

    def kernel(q, k, v, cu_seqlens_q, cu_seqlens_k, **_):
        found.append(lengths := cu_seqlens_q.diff().tolist())
        parts = zip(*(x.transpose(0, 1).split(lengths, dim=1) for x in (q, k, v)), strict=True)
        done = [scaled_dot_product_attention(*p, is_causal=True, enable_gqa=True) for p in parts]
        return torch.cat(done, dim=1).transpose(0, 1)

    kernels = (None, kernel, None, None, None), (lambda **_: {}, None)
    monkeypatch.setattr(flash, "lazy_import_flash_attention", lambda *_, **__: kernels)
    monkeypatch.setattr(flash, "fa_peft_integration_check", lambda q, k, v, *_: (q, k, v))
    return found


def test_transformers_hands_flash_attention_each_samples_bounds(bounds):
    model = tiny_model("llama")
    expected = alone(model)
    model.config._attn_implementation = "flash_attention_4"
    assert torch.allclose(packed(model), expected, atol=1e-4)
    assert sorted(bounds[0]) == sorted(len(example.inputs) for example in EXAMPLES)


def test_a_flash_kernel_is_tried_before_it_is_used(bounds, monkeypatch):
    trial = "flash_attention_4", 16, torch.device("cpu"), torch.bfloat16
    check_flash(*trial)
    assert bounds == [[32, 32]]
    wrong = (None, lambda q, k, v, **_: v, None, None, None), (lambda **_: {}, None)
    monkeypatch.setattr(flash, "lazy_import_flash_attention", lambda *_, **__: wrong)
    with pytest.raises(ValueError, match="differ from SDPA"):
        check_flash(*trial)


@pytest.mark.parametrize(("dropout", "chosen"), [(False, ["flash_attention_4"]), (True, [])])
def test_flash_attention_4_is_chosen_unless_it_would_ignore_dropout(monkeypatch, dropout, chosen):
    model, found = tiny_model("llama"), []
    monkeypatch.setattr("transformers.utils.is_flash_attn_4_available", lambda: True)
    monkeypatch.setattr("transformers.utils.is_flash_attn_2_available", lambda: False)
    monkeypatch.setattr("posbias.training.attention.check_flash", lambda *_: None)
    monkeypatch.setattr(model, "set_attn_implementation", found.append)
    use_flash_if_possible(model, torch.device("cuda"), "bfloat16", dropout=dropout)
    assert found == chosen


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("attention", ["sdpa", "flash_attention_4"])
def test_packed_bfloat16_on_a_gpu_is_near_float32_on_the_cpu(attention):
    expected, model = alone(tiny_model("llama")), tiny_model("llama").cuda()
    if attention != "sdpa":
        if not is_flash_attn_4_available() or torch.cuda.get_device_capability()[0] < 9:
            pytest.skip("needs the extra `flash-attn`, and a Hopper GPU or later")
        use_flash_if_possible(model, model.device, "bfloat16")
    assert model.config._attn_implementation == attention
    with torch.autocast("cuda", torch.bfloat16):
        found = packed(model).cpu()
    assert (found - expected).norm() < 0.05 * expected.norm()


def test_attention_dropout_acts_in_training_alone():
    set_attention_dropout(model := tiny_model("llama"), 0.5)
    assert torch.equal(packed(model), packed(model))
    model.train()
    assert not torch.allclose(packed(model), packed(model), atol=0.1)


def test_sampling_follows_the_formula():
    """Token 0 was seen, so its logit is halved. Then k drops token 4, and p drops token 3."""
    logits = torch.tensor([2.0, 1.5, 1.0, 0.2, 0.0])
    decoding = Sampled(1, temperature=0.5, top_k=4, top_p=0.9, repetition_penalty=2, seed=0)
    sampler = Sampler(decoding, [0])
    counts = Counter(sampler.draw(logits, []) for _ in range(2000))
    expected = torch.tensor([2.0, 3.0, 2.0]).softmax(0).tolist()
    assert set(counts) == {0, 1, 2}
    assert [counts[n] / 2000 for n in range(3)] == pytest.approx(expected, abs=0.03)


def test_a_sampled_response_depends_on_its_seed_and_not_on_its_batch():
    def texts(seed, batch_size):
        backend = TransformersBackend(tiny_model("llama"), tiny_tokenizer(), batch_size=batch_size)
        decoding = Sampled(8, temperature=1, top_k=50, top_p=0.9, seed=seed)
        return {done.index: done.ids for done in backend.generate(["a", "bb", "ccc"], decoding)}

    assert texts(0, 1) == texts(0, 3) != texts(1, 3)

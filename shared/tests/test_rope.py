"""RoPE patches against stock transformers and a naive attention loop."""

import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config

from posbias.errors import InputError
from posbias.models.tiny import tiny_model
from posbias.rope.patch import patch_rope

FAMILIES = ["llama", "mistral", "qwen2"]
IDS = torch.randint(2, 258, (2, 40), generator=torch.Generator().manual_seed(0))
PER_LAYER = [1.0, 1.7, 0.8]
PER_HEAD = torch.linspace(0.8, 2.0, 12).view(3, 4)
METHODS = {"layer": {"scales": PER_LAYER}, "head": {"scales": PER_HEAD}, "base": {"base": 500.0}}
OWN_SCALING = {
    "llama3": {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    | {"original_max_position_embeddings": 64},
    "yarn": {"factor": 4.0, "original_max_position_embeddings": 2048},
    "linear": {"factor": 2.0},
}


def rope(kind="default", base=10_000.0, **more):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": base, **more}}


@torch.no_grad()
def logits(model, ids=IDS, **inputs):
    return model(ids, **inputs).logits


def same(a, b):
    return torch.allclose(a, b, atol=1e-4)


@pytest.mark.parametrize("family", [*FAMILIES, "qwen3"])
def test_scale_one_is_stock_and_a_patch_comes_off(family):
    model = tiny_model(family)
    stock = logits(model)
    with patch_rope(model, scales=[1.0] * 3):
        assert torch.equal(logits(model), stock)
    with patch_rope(model, scales=PER_LAYER, base=500.0):
        assert not same(logits(model), stock)
    assert torch.equal(logits(model), stock)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("shape", [(3,), (3, 4)])
def test_a_uniform_scale_is_linear_scaling(family, attention, shape):
    model = tiny_model(family)
    model.set_attn_implementation(attention)
    stock, linear = logits(model), logits(tiny_model(family, **rope("linear", factor=1.5)))
    with patch_rope(model, scales=torch.full(shape, 1.5)):
        assert same(logits(model), linear)
    with patch_rope(model, scales=torch.full(shape, 1.45)):
        assert not same(logits(model), linear)
    assert torch.equal(logits(model), stock)


@pytest.mark.parametrize("kind", OWN_SCALING)
@pytest.mark.parametrize("shape", [(3,), (3, 4)])
def test_scales_and_bases_compose_with_the_models_own_scaling(kind, shape):
    model = tiny_model("llama", **rope(kind, **OWN_SCALING[kind]))
    rebased = tiny_model("llama", **rope(kind, 500.0, **OWN_SCALING[kind]))
    with patch_rope(model, base=500.0):
        assert torch.equal(logits(model), logits(rebased))
    rebased.model.rotary_emb.inv_freq /= 1.5
    with patch_rope(model, base=500.0, scales=torch.full(shape, 1.5)):
        assert same(logits(model), logits(rebased))


def naive_logits(model, ids, scales):
    """One head at a time, with rotation as a complex product."""
    x = model.model.embed_tokens(ids)
    frequencies = 10_000.0 ** (-torch.arange(8) / 8)
    future = torch.ones(len(ids), len(ids)).triu(1).bool()
    for layer, head_scales in zip(model.model.layers, scales, strict=True):
        attention, normed, heads = layer.self_attn, layer.input_layernorm(x), []
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        queries, keys, values = (project(normed).split(16, -1) for project in projections)
        for head, scale in enumerate(head_scales):
            turn = torch.exp(1j * torch.outer(torch.arange(len(ids)) / scale, frequencies))
            q, k = (torch.complex(*t.chunk(2, -1)) * turn for t in (queries[head], keys[head // 2]))
            scores = ((q @ k.mH).real / 4).masked_fill(future, -torch.inf)
            heads.append(scores.softmax(-1) @ values[head // 2])
        x = x + attention.o_proj(torch.cat(heads, -1))
        x = x + layer.mlp(layer.post_attention_layernorm(x))
    return model.lm_head(model.model.norm(x))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("scales", [torch.tensor(PER_LAYER), PER_HEAD], ids=["layer", "head"])
def test_uneven_scales_and_their_gradients_equal_a_naive_loop(family, scales):
    model, scales = tiny_model(family), scales.clone().requires_grad_()
    naive = naive_logits(model, IDS[0], scales.view(3, -1).expand(3, 4))
    with patch_rope(model, scales=scales):
        ours = model(IDS[:1]).logits[0]
    assert same(ours, naive)
    gradients = [torch.autograd.grad(x.square().mean(), scales)[0] for x in (ours, naive)]
    assert gradients[0].abs().min() > 0
    assert torch.allclose(*gradients, atol=1e-5, rtol=1e-2)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", METHODS)
def test_padding_and_cache_change_nothing(family, method):
    model = tiny_model(family)
    long = torch.randint(2, 258, (1, 200), generator=torch.Generator().manual_seed(1))
    both, mask = long.repeat(2, 1), torch.ones(2, 200, dtype=torch.long)
    mask[1, :195] = 0
    options = {"max_new_tokens": 4, "do_sample": False, "pad_token_id": 1, "eos_token_id": None}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    with patch_rope(model, **METHODS[method]):
        output = model.generate(both, attention_mask=mask, **options)
        for row, start in enumerate((0, 195)):
            alone_uncached = logits(model, output.sequences[row : row + 1, start:-1])[0, -4:]
            assert same(torch.stack(output.logits)[:, row], alone_uncached)


def test_bfloat16_tells_neighbouring_positions_apart():
    model, seen = tiny_model("llama", dtype="bfloat16"), {}
    with patch_rope(model, scales=[1.5] * 3):
        model.model.layers[0].self_attn.register_forward_pre_hook(
            lambda _, args, kwargs: seen.update(kwargs), with_kwargs=True
        )
        logits(model, IDS[:1, :2], position_ids=torch.tensor([[4096, 4097]]))
    fastest = seen["position_embeddings"][0][0, :, 0]
    assert fastest.dtype == torch.bfloat16
    assert torch.allclose(fastest.float(), (torch.tensor([4096, 4097]) / 1.5).cos(), atol=0.01)


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"scales": [1.0, 1.0]}, "2 scales do not fit a model of 3 layers"),
        ({"scales": torch.ones(3, 2)}, "3 × 2 scales do not fit"),
        ({"scales": [1.0, 0.0, 1.0]}, "positive"),
        ({"scales": [1.0, float("nan"), 1.0]}, "finite"),
        ({"base": -1.0}, "above 1"),
    ],
)
def test_bad_patches_are_refused(patch, message):
    with pytest.raises(InputError, match=message):
        patch_rope(tiny_model("llama"), **patch)


def test_a_model_without_rope_is_refused():
    model = AutoModelForCausalLM.from_config(GPT2Config(n_layer=1, n_embd=8, n_head=1))
    with pytest.raises(InputError, match="gpt2 has no rotary"):
        patch_rope(model, scales=[1.5])


def test_a_refused_patch_leaves_nothing_and_patches_do_not_stack():
    model = tiny_model("qwen3")
    stock = logits(model)
    with pytest.raises(InputError, match="normalises"):
        patch_rope(model, scales=PER_HEAD, base=500.0)
    assert torch.equal(logits(model), stock)
    with patch_rope(model, base=500.0), pytest.raises(InputError, match="already"):
        patch_rope(model, scales=PER_LAYER)

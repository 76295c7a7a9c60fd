"""Ms-PoE, Attention Buckets and MoICE against loops over one head and one base at a time."""

import pytest
import torch

from posbias.cures.buckets_hooks import attention_buckets
from posbias.cures.moice_hooks import load_routers, moice, new_routers, save_routers
from posbias.cures.ms_poe_hooks import ms_poe
from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend

IDS = torch.randint(2, 258, (200,), generator=torch.Generator().manual_seed(0))
MODELS = {
    "llama": ("llama:5", {}),
    "qwen2": ("qwen2:5", {}),
    "own keys": ("llama:5", {"num_key_value_heads": 4}),
    "window": ("mistral:5", {"sliding_window": 24}),
}


def build(name):
    family, changes = MODELS[name]
    return tiny_model(family, **changes)


def opinionated_routers(model, top_k=7):
    routers = new_routers(model.config, seed=1, top_k=top_k)
    for router in routers:
        router.w2.weight.data *= 20
    return routers


METHODS = {
    "ms-poe": ms_poe,
    "buckets": attention_buckets,
    "moice": lambda model: moice(model, opinionated_routers(model)),
}


def weights(model, query, key, scale=1.0, base=10_000.0):
    places = torch.arange(len(query))
    turn = torch.exp(1j * torch.outer(places / scale, base ** (-torch.arange(8) / 8)))
    q, k = (torch.complex(*t.chunk(2, -1)) * turn for t in (query, key))
    back = places[:, None] - places
    hidden = (back < 0) | (back >= (getattr(model.config, "sliding_window", None) or 1e9))
    return ((q @ k.mH).real / 4).masked_fill(hidden, -torch.inf).softmax(-1)


def naive(model, ids, attend):
    """`attend(layer, [(query, key) a head])` gives each head's attention matrix."""
    x = model.model.embed_tokens(ids)
    for index, layer in enumerate(model.model.layers):
        module, normed = layer.self_attn, layer.input_layernorm(x)
        q, k, v = (p(normed).split(16, -1) for p in (module.q_proj, module.k_proj, module.v_proj))
        group = len(q) // len(k)
        matrices = attend(index, [(q[head], k[head // group]) for head in range(4)])
        x = x + module.o_proj(torch.cat([a @ v[h // group] for h, a in enumerate(matrices)], -1))
        x = x + layer.mlp(layer.post_attention_layernorm(x))
    return model.lm_head(model.model.norm(x))


def naive_ms_poe(model, ids, prompt, scales=(1.2, 1.4, 1.6, 1.8)):
    def attend(layer, heads):
        if layer < 2:
            return [weights(model, *head) for head in heads]
        rows = [weights(model, *head)[prompt - 1] for head in heads]
        shares = [(row >= 3 * row[row > 0].mean()).sum().item() for row in rows]
        ranking = sorted(range(4), key=lambda head: -shares[head])
        return [weights(model, *heads[h], scale=scales[ranking.index(h)]) for h in range(4)]

    return naive(model, ids, attend)


def naive_buckets(model, ids, prompt):
    def run(base):
        return naive(model, ids, lambda _, heads: [weights(model, *h, base=base) for h in heads])

    runs = torch.stack([run(base) for base in range(10_000, 28_001, 3_000)])
    return torch.einsum("rt,rtv->tv", runs.max(-1).values.softmax(0), runs)


def naive_moice(model, ids, prompt, top_k=7):
    bases = (10_000, 17_500, 18_000, 19_000, 20_000, 22_500, 25_000)
    routers = opinionated_routers(model)

    def head(router, query, key):
        w1, w2, w3 = router.w1.weight, router.w2.weight, router.w3.weight
        shares = ((torch.nn.functional.silu(query @ w1.T) * (query @ w3.T)) @ w2.T).softmax(-1)
        shares = shares * (shares >= shares.topk(top_k).values[:, -1:])
        shares = shares / shares.sum(-1, keepdim=True)
        return sum(shares[:, [n]] * weights(model, query, key, base=b) for n, b in enumerate(bases))

    return naive(model, ids, lambda layer, heads: [head(routers[layer], *h) for h in heads])


NAIVE = {"ms-poe": naive_ms_poe, "buckets": naive_buckets, "moice": naive_moice}


def same(a, b):
    return torch.allclose(a, b, atol=3e-4)


@torch.no_grad()
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "attention"), [*((name, "sdpa") for name in MODELS), ("llama", "eager")]
)
def test_padded_and_cached_generation_equals_the_naive_loop(name, attention, method):
    model = build(name)
    model.set_attn_implementation(attention)
    stock, lengths = model(IDS[None]).logits, (200, 5, 60)
    mask = torch.stack([torch.arange(200) >= 200 - length for length in lengths]).long()
    options = {"max_new_tokens": 4, "do_sample": False, "pad_token_id": 1, "eos_token_id": None}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    with METHODS[method](model):
        output = model.generate(IDS.repeat(3, 1), attention_mask=mask, **options)
        uncached = model(IDS.repeat(2, 1), use_cache=False).logits[1]
    for row, length in enumerate(lengths):
        expected = NAIVE[method](model, output.sequences[row, 200 - length : -1], length)
        assert same(torch.stack(output.logits)[:, row], expected[-4:])
    assert same(uncached, NAIVE[method](model, IDS, 200))
    assert not same(uncached, stock[0])
    assert torch.equal(model(IDS[None]).logits, stock)


@torch.no_grad()
def test_the_order_of_ms_poes_heads_and_moices_top_k_matter():
    model = build("llama")
    with ms_poe(model):
        ours = model(IDS[None]).logits[0]
    assert not same(ours, naive_ms_poe(model, IDS, 200, (1.8, 1.6, 1.4, 1.2)))
    with moice(model, opinionated_routers(model, top_k=2)):
        ours = model(IDS[None, :30]).logits[0]
    assert same(ours, naive_moice(model, IDS[:30], 30, top_k=2))
    assert not same(ours, naive_moice(model, IDS[:30], 30))


@torch.no_grad()
@pytest.mark.parametrize("method", METHODS)
def test_a_backend_gives_each_prompts_own_answer_as_rows_finish_and_prefixes_repeat(method):
    model, tokenizer, stem = build("llama"), tiny_tokenizer(), "a shared beginning, " * 4
    prompts = ["four", stem + "then this", stem, stem + "then that one", stem[:50], "another"]
    model.generation_config.eos_token_id = ends = list(range(1, 50))
    expected = []
    for prompt in prompts:
        ids = tokenizer(prompt)["input_ids"]
        length = len(ids)
        while len(ids) < length + 5:
            token = NAIVE[method](model, torch.tensor(ids), length)[-1].argmax().item()
            if token in ends:
                break
            ids.append(token)
        expected.append(ids[length:])
    assert len(set(map(len, expected))) > 1
    with METHODS[method](model):
        found = TransformersBackend(model, tokenizer).generate(prompts, Decoding(5))
        answers = {completion.index: completion.text for completion in found}
    assert answers == dict(enumerate(map(tokenizer.decode, expected)))


@torch.no_grad()
def test_ms_poe_refuses_a_cache_that_holds_no_scales():
    model = build("llama")
    cache = model(IDS[None, :9]).cache
    with ms_poe(model), pytest.raises(InputError, match="filled without it"):
        model(IDS[None, 9:10], cache=cache)


def test_routers_come_back_from_their_file_and_only_to_their_shape(tmp_path):
    model, path = build("llama"), tmp_path / "routers.safetensors"
    routers = opinionated_routers(model, top_k=3)
    save_routers(path, routers)
    queries = torch.linspace(-1, 1, 32).view(2, 16)
    assert torch.equal(load_routers(path, model.config)[4](queries), routers[4](queries))
    with pytest.raises(InputError, match="another shape"):
        load_routers(path, tiny_model("llama").config)
    path.write_bytes(b"\x80\x04pickle")
    with pytest.raises(InputError, match="not a file of MoICE routers"):
        load_routers(path, model.config)

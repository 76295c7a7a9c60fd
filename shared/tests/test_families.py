"""RoPE scales on each family, against the stock model with its frequencies divided."""

import copy

import pytest
import torch
import transformers

from posbias.cures.buckets import AttentionBuckets
from posbias.cures.moice import MoICE
from posbias.cures.ms_poe import MsPoE
from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.interface import Source
from posbias.models.loading import load_config, load_model
from posbias.models.scales_file import model_signature, stored_signature
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.rope import layers
from posbias.rope.families import check_family
from posbias.rope.patch import is_patched, patch_rope

IDS = torch.randint(2, 258, (2, 40), generator=torch.Generator().manual_seed(0))
SCALES = [1.5, 0.8, 2.0, 1.2]
TWO_KINDS = {"layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 24}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
GEMMA_4 = {"vocab_size_per_layer_input": 258, "hidden_size_per_layer_input": 8, **TWO_KINDS}
FAMILIES = {
    "gemma3_text": TWO_KINDS,
    "gemma4_text": GEMMA_4 | {"global_head_dim": 32, "num_kv_shared_layers": 2},
    "phi": {},  # rotates half of each head
    # 40 tokens take the long factors, though 40 / 1.5 would not.
    "phi3": {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 32},
    "qwen3_moe": {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"] * 2,
        **dict.fromkeys(["linear_num_value_heads", "linear_num_key_heads"], 2),
        **dict.fromkeys(["linear_value_head_dim", "linear_key_head_dim"], 16),
    },
    "olmo3": TWO_KINDS,
    "smollm3": {},  # its fourth layer has no RoPE
    "granite": {},
    # Granite 4 hands its layers no position ids.
    "granitemoehybrid": {"layer_types": ["attention"] * 4, "position_embedding_type": "rope"}
    | {"mamba_n_heads": 2, "shared_intermediate_size": 16, "num_local_experts": 0},
    "mixtral": EXPERTS,
    "gpt_oss": EXPERTS | TWO_KINDS,
}
TOWER = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2}
WRAPPERS = {
    "gemma3": ("gemma3_text", TOWER),
    "gemma4": ("gemma4_text", TOWER | {"num_key_value_heads": 2}),
    "qwen3_5": ("qwen3_5_text", {"depth": 1, "hidden_size": 16, "num_heads": 2}),
    "mistral3": ("mistral", TOWER),
}


def changes(family):
    return {"num_hidden_layers": 4, "pad_token_id": 1, **copy.deepcopy(FAMILIES.get(family, {}))}


def wrapper(family):
    inner, tower = WRAPPERS[family]
    parts = {"text_config": tiny_config(inner, **changes(inner)), "vision_config": dict(tower)}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **parts)
    return transformers.AutoModelForImageTextToText.from_config(config).eval()


@torch.no_grad()
def logits(model, ids=IDS):
    return model(ids, use_cache=False).logits


def divided(model, scales):
    """Each layer gets its tables from a run of the stock model with its frequencies divided."""
    given = {}
    for number, scale in enumerate(scales):
        logits(other := copy.deepcopy(model))  # LongRoPE makes its frequencies on first use
        decoder = other.get_decoder()
        state = vars(decoder.rotary_emb) | dict(decoder.rotary_emb.named_buffers())
        for name in [name for name in state if name.endswith("inv_freq")]:
            setattr(decoder.rotary_emb, name, state[name] / scale)
        decoder.layers[number].register_forward_pre_hook(
            lambda _, args, inputs, n=number: given.update({n: inputs["position_embeddings"]}),
            with_kwargs=True,
        )
        logits(other)
    other = copy.deepcopy(model)
    for number, layer in enumerate(other.get_decoder().layers):
        layer.register_forward_pre_hook(
            lambda _, args, inputs, n=number: (args, inputs | {"position_embeddings": given[n]}),
            with_kwargs=True,
        )
    return logits(other)


@pytest.mark.parametrize("family", [*FAMILIES, *WRAPPERS])
def test_scales_equal_the_stock_model_with_its_frequencies_divided(family, monkeypatch):
    model = wrapper(family) if family in WRAPPERS else tiny_model(family, **changes(family))
    # Gemma 4's last two layers read keys that the first two have rotated.
    stock, expected = logits(model), divided(model, SCALES[:2] * 2 if "ma4" in family else SCALES)
    assert not torch.allclose(stock, expected, atol=1e-2)
    for few_tokens in (0, 256):
        monkeypatch.setattr(layers, "FEW_TOKENS", few_tokens)
        with patch_rope(model, scales=SCALES):
            assert torch.allclose(logits(model), expected, atol=1e-3)
    assert torch.equal(logits(model), stock)


@pytest.mark.parametrize("family", ["gemma3", "gemma4", "qwen3_5", "mistral3", "gpt_oss"])
def test_a_stored_model_generates_under_scales_as_a_plain_loop_does(family, tmp_path):
    made = wrapper(family) if family in WRAPPERS else tiny_model(family, **changes(family))
    made.save_pretrained(tmp_path)
    model, tokenizer = load_model(str(tmp_path), None, None, "float32"), tiny_tokenizer()
    assert load_config(str(tmp_path)).num_hidden_layers == 4
    assert stored_signature(str(tmp_path), None) == model_signature(made)

    prompts = ["a long shared beginning, " * 2 + end for end in ("and one", "or two more")] + ["x"]
    with patch_rope(model, scales=SCALES):
        for done in TransformersBackend(model, tokenizer).generate(prompts, Decoding(4)):
            ids = torch.tensor([tokenizer(prompts[done.index]).input_ids + list(done.ids[:-1])])
            assert tuple(logits(model, ids)[0, -len(done.ids) :].argmax(-1).tolist()) == done.ids


def test_a_full_size_config_is_checked_without_weights_or_a_change_to_the_random_state():
    state = torch.get_rng_state()
    check_family(transformers.GptOssConfig(quantization_config={"quant_method": "mxfp4"}))
    own_heads = {"num_global_key_value_heads": 4, "attention_k_eq_v": True, "num_hidden_layers": 6}
    check_family(transformers.Gemma4TextConfig(num_key_value_heads=8, **own_heads))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("family", "more", "message"),
    [
        ("gptj", {"rotary_dim": 8}, "gptj is not supported"),
        ("smollm3", {"no_rope_layers": [0] * 3, "pad_token_id": 1}, "has no rotary"),
    ],
)
def test_a_family_that_scales_would_not_reach_is_refused(family, more, message):
    with pytest.raises(InputError, match=message):
        check_family(tiny_config(family, **more))


def test_the_trial_sees_queries_that_meet_keys_under_another_scale(monkeypatch):
    def each_its_own(decoder, found=layers.rotated_layers):
        return [layer._replace(scaled_as=n) for n, layer in enumerate(found(decoder))]

    monkeypatch.setattr(layers, "rotated_layers", each_its_own)
    with pytest.raises(InputError, match="encodes positions in another way"):
        check_family(tiny_config("gemma4_text", **changes("gemma4_text") | {"sliding_window": 9}))


@pytest.mark.parametrize(
    ("family", "refused"),
    [("mixtral", []), ("qwen3", [MsPoE, MoICE]), ("granite", [AttentionBuckets])],
)
def test_the_other_methods_say_beforehand_where_they_do_not_work(family, refused, tmp_path):
    tiny_config(family, logits_scaling=8.0).save_pretrained(tmp_path)
    subject = Subject(Source(model=str(tmp_path)))
    assert [
        cure for cure in (MsPoE, MoICE, AttentionBuckets) if cure().obstacle(subject)
    ] == refused


def test_positions_of_an_image_are_refused():
    model = tiny_model("qwen3_5_text", **changes("qwen3_5_text"))
    with patch_rope(model, scales=SCALES), pytest.raises(InputError, match="only on text"):
        model(IDS[:1, :2], position_ids=torch.arange(8).view(4, 1, 2))


def test_a_family_is_judged_alike_under_autocast():
    model = tiny_model("llama", rms_norm_eps=3e-6)  # a config that no other test has had judged
    with torch.autocast("cpu", torch.bfloat16), patch_rope(model, scales=[1.0, 2.0, 1.0]):
        assert is_patched(model)

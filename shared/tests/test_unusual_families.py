"""Families whose cache or config is unlike Llama's, against the stock model on one prompt."""

import pytest
import torch

from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.training.memory import activation_bytes

FAMILIES = {
    "mamba": {},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2},
    "llama4_text": {"no_rope_layers": [1, 0], "floor_scale": 8, "intermediate_size_mlp": 16},
}
PROMPTS = ["a long shared beginning, " * 2 + end for end in ("and one", "or two more")] + ["xyz"]


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_a_batch_gives_what_each_prompt_gives_without_a_cache(family):
    model = tiny_model(family, num_hidden_layers=2, **FAMILIES[family]).eval()
    tokenizer = tiny_tokenizer()
    backend = TransformersBackend(model, tokenizer)

    def predictions(prompt, more):
        ids = torch.tensor([tokenizer(prompt).input_ids + list(more[:-1])])
        return model(ids, use_cache=False).logits[0, -len(more) :].log_softmax(dim=-1)

    for done in backend.generate(PROMPTS, Decoding(4)):
        assert tuple(predictions(PROMPTS[done.index], done.ids).argmax(-1).tolist()) == done.ids
    more = tokenizer(" and so on", add_special_tokens=False).input_ids
    scored = backend.score((prompt, " and so on") for prompt in PROMPTS)
    for prompt, found in zip(PROMPTS, scored, strict=True):
        expected = predictions(prompt, more)[range(len(more)), more].sum().item()
        assert found.log_probability == pytest.approx(expected, abs=1e-3)


def test_a_model_that_returns_no_cache_is_refused():
    model = tiny_model("recurrent_gemma", num_hidden_layers=3)
    with pytest.raises(InputError, match="recurrent_gemma models are not supported"):
        list(TransformersBackend(model, tiny_tokenizer()).generate(PROMPTS, Decoding(1)))


@pytest.mark.parametrize(
    ("family", "changes"),
    [("gemma3n_text", {"num_kv_shared_layers": 0}), ("gemma4_text", {"global_head_dim": 32})],
)
def test_layers_of_several_shapes_keep_at_least_what_llamas_do(family, changes):
    plain = activation_bytes(tiny_config("llama"), 4, checkpointing=False)
    assert activation_bytes(tiny_config(family, **changes), 4, checkpointing=False) >= plain

"""Which models a RoPE method works on, as tried on a narrow copy with random weights.

Each check takes a config, and needs none of the model's own weights.
"""

import copy
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoModel,
    AutoModelForCausalLM,
    PreTrainedConfig,
    PreTrainedModel,
)

from posbias.errors import InputError
from posbias.rope.angles import has_kinds
from posbias.rope.heads import scale_heads
from posbias.rope.layers import scale_layers

HEADS = 2
# Sizes that have no bearing on how positions are encoded. The layers and their heads' size stay.
SIZES = {
    r"vocab_size.*|.*intermediate_size.*|.*_per_layer_input|.*ffn_(hidden_size|dim)": 16,
    r"linear_\w+_head_dim": 16,
    r"(num|n)_(local_|routed_)?experts|linear_num_\w+_heads": 2,
    r"num_experts_per_tok|top_k_experts|n_group|topk_group": 1,
}
MOST_PARAMETERS = 3e8
TOKENS = torch.arange(2, 8)[None]
POSITIONS = torch.arange(TOKENS.numel())

Trial = Callable[[PreTrainedModel], None]  # raises `Unsupported`
Check = Callable[[PreTrainedConfig], None]  # raises `InputError`


class Unsupported(Exception):
    """Its text follows the name of the model's family."""


def miniature(config: PreTrainedConfig) -> PreTrainedModel:
    """Of a text model's config. Its weights are large enough for positions to matter."""
    small = copy.deepcopy(config)
    heads = config.num_attention_heads

    def shrunk(name: str, value: object) -> object:
        if name.endswith("_token_id"):
            return None
        if type(value) is not int or not value:
            return value
        if name.endswith("key_value_heads"):
            return HEADS if value == heads else 1
        return next((size for pattern, size in SIZES.items() if re.fullmatch(pattern, name)), value)

    small.hidden_size = config.hidden_size // heads * HEADS
    small.num_attention_heads = HEADS
    vars(small).update({name: shrunk(name, value) for name, value in vars(small).items()})
    if layers := config.to_dict().get("per_layer_config"):
        small.per_layer_config = {
            number: {name: shrunk(name, value) for name, value in own.items()}
            for number, own in layers.items()
        }
    vars(small).pop("quantization_config", None)

    kind: Any = AutoModelForCausalLM if type(small) in MODEL_FOR_CAUSAL_LM_MAPPING else AutoModel
    options = {"dtype": "float32", "trust_remote_code": False}
    options |= {"attn_implementation": "eager", "experts_implementation": "eager"}
    with torch.device("meta"):
        if kind.from_config(small, **options).num_parameters() > MOST_PARAMETERS:
            raise Unsupported("is not supported, since no small copy of it can be built")
    small.initializer_range = small.hidden_size**-0.5
    return kind.from_config(small, **options).eval()


def outputs(model: PreTrainedModel, positions: Tensor = POSITIONS) -> Tensor:
    """With a mask, ids that skip or start late are not taken for packed sequences."""
    inputs = {"attention_mask": torch.ones_like(TOKENS), "position_ids": positions[None]}
    return model(TOKENS, **inputs, use_cache=False)[0]


def is_close(found: Tensor, expected: Tensor, control: Tensor) -> bool:
    """Far closer to `expected` than `control` is, which must differ by more than rounding."""
    gap = (control - expected).norm()
    return bool(gap > 1e-4 * expected.norm() and (found - expected).norm() < 0.01 * gap)


def tried_on_a_miniature(method: str) -> Callable[[Trial], Check]:
    """Turns a trial of a model into a check of a config, which is made once for each config."""

    def decorate(trial: Trial) -> Check:
        causes: dict[str, str | None] = {}

        @wraps(trial)
        def check(config: PreTrainedConfig) -> None:
            config = config.get_text_config()
            if (key := config.to_json_string(use_diff=False)) not in causes:
                causes[key] = _cause_of_failure(trial, config)
            if cause := causes[key]:
                raise InputError(f"{method} cannot be applied: {config.model_type} {cause}")

        return check

    return decorate


def _cause_of_failure(trial: Trial, config: PreTrainedConfig) -> str | None:
    if not (getattr(config, "rope_parameters", None) or getattr(config, "rotary_dim", None)):
        return "has no rotary position embedding"
    try:
        in_float32 = torch.autocast("cpu", enabled=False)
        with torch.device("cpu"), in_float32, torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            trial(miniature(config))
    except Unsupported as error:
        return str(error)
    except Exception as error:  # an unknown family can fail in any way
        return f"is not supported, since a trial on a small copy fails ({type(error).__name__})"
    return None


@tried_on_a_miniature("RoPE scales")
def check_family(model: PreTrainedModel) -> None:
    """For a scale per layer, which every other method presupposes."""
    decoder = model.get_decoder()
    layers = model.config.num_hidden_layers
    stock = outputs(model)
    stretched = outputs(model, 3 * POSITIONS)
    if torch.equal(stock, stretched):
        raise Unsupported("has no rotary position embedding")
    with ExitStack() as undo:
        scale_layers(decoder, torch.full((layers,), 1 / 3), undo)
        uniform = outputs(model)
    # RoPE sees only distances, unless a layer's queries meet keys under another layer's scale.
    with ExitStack() as undo:
        scale_layers(decoder, 0.4 + 0.7 * (torch.arange(layers) % 5), undo)
        uneven = outputs(model)
        shifted = outputs(model, POSITIONS + 5)
        last = model(TOKENS, logits_to_keep=1, use_cache=True)[0][:, -1]
    trials = (
        (uniform, stretched, stock),
        (shifted, uneven, stock),
        (last, uneven[:, -1], stock[:, -1]),
    )
    if not all(is_close(*trial) for trial in trials):
        raise Unsupported("is not supported, since it encodes positions in another way")


@tried_on_a_miniature("Another RoPE base")
def check_base(model: PreTrainedModel) -> None:
    if has_kinds(model.get_decoder().rotary_emb):
        raise Unsupported("has a base for each kind of layer")


@tried_on_a_miniature("A method that rotates each head in its own way")
def check_heads(model: PreTrainedModel) -> None:
    """For scales per head, Ms-PoE and MoICE."""
    decoder = model.get_decoder()
    scales = torch.full((1, model.config.num_attention_heads), 1 / 3)
    if any(name.endswith(("q_norm", "q_layernorm")) for name, _ in decoder.named_modules()):
        raise Unsupported("normalises queries and keys")
    stock = outputs(model)
    stretched = outputs(model, 3 * POSITIONS)
    with ExitStack() as undo:
        for layer in decoder.layers:
            scale_heads(layer.self_attn, decoder.rotary_emb, lambda *_: scales, undo)
        if not is_close(outputs(model), stretched, stock):
            raise Unsupported("does not rotate all its heads as Llama does")

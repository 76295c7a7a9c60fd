"""Which models a RoPE method works on. Each check takes a config, and needs no weights."""

from contextlib import ExitStack

import torch
from transformers import PreTrainedModel

from posbias.rope.angles import has_kinds
from posbias.rope.heads import scale_heads
from posbias.rope.layers import scale_layers
from posbias.rope.miniature import TOKENS, Unsupported, is_close, outputs, tried_on_a_miniature

POSITIONS = torch.arange(TOKENS.numel())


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

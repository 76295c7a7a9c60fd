"""RoPE with a scale per layer, a scale per head, or another base.

A scale s turns position p into p / s, on top of whatever scaling the model has of its own.
transformers computes cos and sin once and hands them to every attention module, so a hook can
swap them. `position_ids` itself is left alone, since odd ids are taken for packed sequences.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from posbias.errors import InputError
from posbias.rope.angles import cos_sin, with_base
from posbias.rope.heads import Inputs, scale_heads
from posbias.rope.hooks import Demands, RopePatch, check_family, patching, replace_tables

Scales = Tensor | Sequence[float] | Sequence[Sequence[float]]

# Up to here a table costs only its calls, so one call makes those of all layers. That is the
# case in decoding. For a long prompt it would just take memory.
FEW_TOKENS = 256


def patch_rope(model: Any, *, scales: Scales | None = None, base: float | None = None) -> RopePatch:
    """Apply `scales`, of shape [layers] or [layers, query heads], and a new `base`.

    Gradients reach scales given as a tensor. A cache filled before the change is of no use
    after it.
    """
    table = None if scales is None else torch.as_tensor(scales, dtype=torch.float32)
    check_patchable(model.config, table)
    if base is not None and not 1 < base < float("inf"):
        raise InputError(f"a RoPE base must be above 1, and this one is {base}")

    with patching(model, Demands()) as undo:
        decoder = model.get_decoder()
        rotary = decoder.rotary_emb
        if base is not None:
            rotary = with_base(rotary, base)
            replace_tables(decoder, rotary, undo)
        if table is not None:
            install = _scale_layers if table.ndim == 1 else _scale_each_head
            install(decoder, rotary, table.to(model.device), undo)
        return RopePatch(undo.pop_all())


def check_patchable(config: Any, scales: Tensor | None) -> None:
    check_family(config)
    if scales is None:
        return
    layers, heads = config.num_hidden_layers, config.num_attention_heads
    if scales.shape not in ((layers,), (layers, heads)):
        given = " × ".join(map(str, scales.shape)) or "1"
        raise InputError(f"{given} scales do not fit a model of {layers} layers and {heads} heads")
    if not (scales.isfinite() & (scales > 0)).all():
        raise InputError("scales must be positive and finite")


def _scale_layers(decoder: Any, rotary: Any, scales: Tensor, undo: ExitStack) -> None:
    # The stock cos of the pass under way, and each layer's own cos and sin for that pass.
    ready: tuple[Tensor | None, list[tuple[Tensor, Tensor]]] = None, []

    def swap(layer: int, _: nn.Module, args: Any, inputs: Inputs) -> tuple[Any, Inputs]:
        nonlocal ready
        stock, ids = inputs["position_embeddings"][0], inputs["position_ids"]
        if layer == 0 and ids.numel() <= FEW_TOKENS and not torch.is_grad_enabled():
            cos, sin = cos_sin(rotary, ids / scales.to(ids.device)[:, None, None], stock.dtype)
            ready = stock, list(zip(cos, sin, strict=True))
        made_for, tables = ready
        if made_for is stock:
            return args, {**inputs, "position_embeddings": tables[layer]}
        own = cos_sin(rotary, ids.float() / scales[layer].to(ids.device), stock.dtype)
        return args, {**inputs, "position_embeddings": own}

    for index, layer in enumerate(decoder.layers):
        hook = layer.self_attn.register_forward_pre_hook(partial(swap, index), with_kwargs=True)
        undo.enter_context(hook)


def _scale_each_head(decoder: Any, rotary: Any, scales: Tensor, undo: ExitStack) -> None:
    def row(layer: int, *_: object) -> Tensor:
        return scales[layer, None]

    for index, layer in enumerate(decoder.layers):
        scale_heads(layer.self_attn, rotary, partial(row, index), undo)

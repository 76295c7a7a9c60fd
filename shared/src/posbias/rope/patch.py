"""RoPE with a scale per layer, a scale per head, or another base.

A scale s turns position p into p / s, on top of whatever scaling the model has of its own.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from posbias.errors import InputError
from posbias.rope.angles import with_base
from posbias.rope.families import check_base, check_family, check_heads
from posbias.rope.heads import scale_heads
from posbias.rope.hooks import Demands, RopePatch, patching, replace_tables
from posbias.rope.layers import scale_layers

Scales = Tensor | Sequence[float] | Sequence[Sequence[float]]


def patch_rope(
    model: PreTrainedModel, *, scales: Scales | None = None, base: float | None = None
) -> RopePatch:
    """Apply `scales`, of shape [layers] or [layers, query heads], and a new `base`.

    Gradients reach scales given as a tensor. A cache filled before the change is of no use
    after it.
    """
    table = None if scales is None else torch.as_tensor(scales, dtype=torch.float32)
    check_patchable(model.config, table)
    if base is not None and not 1 < base < float("inf"):
        raise InputError(f"a RoPE base must be above 1, and this one is {base}")

    by_head = table is not None and table.ndim == 2
    with patching(model, Demands(keys_for_each_head=by_head)) as undo:
        decoder = model.get_decoder()
        rotary = decoder.rotary_emb
        if base is not None:
            check_base(model.config)
            rotary = with_base(rotary, base)
            replace_tables(decoder, rotary, undo)
        if table is not None and table.ndim == 1:
            scale_layers(decoder, table.to(model.device), undo, rotary if base else None)
        elif table is not None:
            _scale_each_head(decoder, rotary, table.to(model.device), undo)
        return undo.pop_all()


def check_patchable(config: PreTrainedConfig, scales: Tensor | None) -> None:
    check_family(config)
    if scales is None:
        return
    config = config.get_text_config()
    layers = config.num_hidden_layers
    heads = config.num_attention_heads
    if scales.shape not in ((layers,), (layers, heads)):
        given = " × ".join(map(str, scales.shape)) or "1"
        raise InputError(f"{given} scales do not fit a model of {layers} layers and {heads} heads")
    if not (scales.isfinite() & (scales > 0)).all():
        raise InputError("scales must be positive and finite")
    if scales.ndim == 2:
        check_heads(config)


def _scale_each_head(decoder: Any, rotary: Any, scales: Tensor, undo: ExitStack) -> None:
    def row(layer: int, *_: object) -> Tensor:
        return scales[layer, None]

    for index, layer in enumerate(decoder.layers):
        scale_heads(layer.self_attn, rotary, partial(row, index), undo)

"""Patching RoPE with scales or another base. A model has one patch at a time, which comes off.

A scale s turns position p into p / s, on top of whatever scaling the model has of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from posbias.errors import InputError
from posbias.rope.angles import with_base
from posbias.rope.families import check_base, check_family, check_heads
from posbias.rope.heads import scale_heads
from posbias.rope.layers import scale_layers

Scales = Tensor | Sequence[float] | Sequence[Sequence[float]]


class Demands(NamedTuple):
    """What a backend must know about the method on its model."""

    whole_prompts: bool = False  # early tokens depend on later ones, so no prefix can be shared
    cache_copies: int = 1
    keys_for_each_head: bool = False  # query heads that would share a key head do not


_patched: WeakKeyDictionary[nn.Module, Demands] = WeakKeyDictionary()


class RopePatch(ExitStack):
    """Hooks on a model. `remove` them, or use the patch in a `with` statement."""

    def remove(self) -> None:
        self.close()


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


def is_patched(model: PreTrainedModel) -> bool:
    return model.get_decoder() in _patched


@contextmanager
def patching(model: PreTrainedModel, demands: Demands) -> Iterator[RopePatch]:
    """Collects hooks, and removes them on leaving unless `pop_all` has handed them on."""
    check_family(model.config)
    decoder = model.get_decoder()
    if is_patched(model):
        raise InputError("the model already has a RoPE patch; remove that one first")
    with RopePatch() as undo:
        _patched[decoder] = demands
        undo.callback(_patched.pop, decoder)
        yield undo


def replace_tables(decoder: Any, tables: Callable[..., Any], undo: ExitStack) -> None:
    """`tables(states, position_ids)` takes the place of the model's cos and sin."""
    undo.enter_context(
        decoder.rotary_emb.register_forward_hook(
            lambda _, args, kwargs, stock: tables(*args, **kwargs), with_kwargs=True
        )
    )


def demands_of(model: PreTrainedModel) -> Demands:
    return _patched.get(model.get_decoder(), Demands())


def _scale_each_head(decoder: Any, rotary: Any, scales: Tensor, undo: ExitStack) -> None:
    def row(layer: int, *_: object) -> Tensor:
        return scales[layer, None]

    for index, layer in enumerate(decoder.layers):
        scale_heads(layer.self_attn, rotary, partial(row, index), undo)

"""A RoPE scale for each layer.

transformers computes cos and sin once and hands them to every layer, so a hook can swap them.
The model's own rotary module makes the new ones, which takes care of partial rotation, of how
dimensions are paired, and of a table for each kind of layer. `position_ids` itself is left alone,
since odd ids are taken for packed sequences.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from posbias.errors import InputError
from posbias.rope.angles import Tables, has_kinds, table_maker
from posbias.rope.heads import Arguments, Inputs

# Up to here a table costs only its calls, so one call makes those of all layers. That is the
# case in decoding. For a long prompt it would just take memory.
FEW_TOKENS = 256


class RotatedLayer(NamedTuple):
    module: nn.Module
    tables: Callable[[Tensor, Tensor], Tables]
    scaled_as: int  # its own number, or that of the layer whose rotated keys it reuses


def rotated_layers(decoder: Any) -> list[RotatedLayer]:
    config = decoder.config
    rotary = decoder.rotary_emb
    count = config.num_hidden_layers
    kinds = getattr(config, "layer_types", None) or [None] * count
    makers = {kind: table_maker(rotary, kind) for kind in set(kinds)} if has_kinds(rotary) else {}
    only = table_maker(rotary)
    # Gemma 4's top layers read the keys of the last layer of their kind that has any.
    with_keys = count - (getattr(config, "num_kv_shared_layers", None) or 0)
    last = {kind: number for number, kind in enumerate(kinds[:with_keys])}
    return [
        RotatedLayer(decoder.layers[n], makers.get(kind, only), n if n < with_keys else last[kind])
        for n, kind in enumerate(kinds[:count])
    ]


def scale_layers(decoder: Any, scales: Tensor, undo: ExitStack, rotary: Any = None) -> None:
    """`rotary` takes the place of the model's own module."""
    # For each kind of table: the stock cos of the pass under way, and all layers' cos and sin.
    ready: dict[object, tuple[Tensor, list[Tables]]] = {}

    def swap(
        layer: RotatedLayer, _: nn.Module, args: Arguments, inputs: Inputs
    ) -> tuple[Arguments, Inputs]:
        stock = inputs["position_embeddings"][0]
        ids = inputs.get("position_ids")
        ids = stock.position_ids if ids is None else ids
        ids = ids[:, -stock.shape[1] :]  # Gemma 4's top layers may read only the last tokens
        if ids.numel() > FEW_TOKENS or torch.is_grad_enabled():
            tables = layer.tables(stock, ids / scales[layer.scaled_as].to(ids.device))
            return args, {**inputs, "position_embeddings": tables}
        if ready.get(layer.tables, [None])[0] is not stock:
            cos, sin = layer.tables(stock, ids / scales.to(ids.device)[:, None, None])
            ready[layer.tables] = stock, list(zip(cos, sin, strict=True))
        return args, {**inputs, "position_embeddings": ready[layer.tables][1][layer.scaled_as]}

    own = rotary and table_maker(rotary)
    for layer in rotated_layers(decoder):
        hook = partial(swap, layer._replace(tables=own or layer.tables))
        undo.enter_context(layer.module.register_forward_pre_hook(hook, with_kwargs=True))
    undo.enter_context(decoder.rotary_emb.register_forward_hook(_note_positions, with_kwargs=True))


def _note_positions(_: nn.Module, args: tuple[Tensor, ...], inputs: Inputs, tables: Tables) -> None:
    """On the table itself, since some families hand their layers nothing else."""
    ids = inputs["position_ids"] if "position_ids" in inputs else args[1]
    if ids.ndim == 3 and (ids != ids[:1]).any():  # Qwen's time, height and width
        raise InputError("RoPE scales on this model work only on text, and not with images")
    tables[0].position_ids = ids  # type: ignore[attr-defined]

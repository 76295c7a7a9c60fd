"""Ms-PoE (Zhang et al., arXiv 2403.04797): a scale per head, chosen anew for each prompt.

This follows the paper where the authors' code does not: heads are scored after rotation, the
best head gets the smallest scale, and a key turns by the angle of the query head that reads it.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.cache_utils import DynamicLayer

from posbias.errors import InputError
from posbias.rope.angles import rotate
from posbias.rope.families import check_heads
from posbias.rope.heads import Arguments, Inputs, scale_heads
from posbias.rope.patch import Demands, RopePatch, patching

PLAIN_LAYERS = 2
SCALE_RANGE = (1.2, 1.8)  # from the best head to the worst
STANDS_OUT = 3.0  # times the mean attention


class _ChosenScales(DynamicLayer):
    """Scales as one more layer of the cache, so that they follow when its rows are moved."""

    def crop(self, tokens_to_remove: int) -> None:
        pass


def ms_poe(model: PreTrainedModel) -> RopePatch:
    """A prompt must be read in one pass, and padded on the left."""
    check_heads(model.config)
    chosen: dict[int, Tensor] = {}

    def choose(layer: int, queries: Tensor, keys: Tensor, inputs: Inputs) -> Tensor:
        cache = inputs.get("cache")
        if cache is not None and cache.get_seq_length(layer + PLAIN_LAYERS):
            if not isinstance(cache.layers[-1], _ChosenScales):
                raise InputError("Ms-PoE cannot go on from a cache that was filled without it")
            return cache.layers[-1].keys[:, 0, layer]  # type: ignore[index]
        scaling = decoder.layers[layer + PLAIN_LAYERS].self_attn.scaling
        awareness = _position_awareness(queries, keys, inputs, scaling)
        order = awareness.argsort(descending=True, stable=True)
        steps = torch.linspace(*SCALE_RANGE, queries.shape[2], device=queries.device)
        chosen[layer] = steps[order.argsort()]
        return chosen[layer]

    def remember(_: nn.Module, args: Arguments, output: Any) -> None:
        if chosen and output.cache is not None:
            scales = torch.stack([s.to(model.device) for s in chosen.values()], dim=1)[:, None]
            layers = output.cache.layers
            layers[decoder.config.num_hidden_layers :] = [_ChosenScales()]
            layers[-1].update(scales, scales)  # [batch, 1, scaled layers, heads]
        chosen.clear()

    with patching(model, Demands(whole_prompts=True, keys_for_each_head=True)) as undo:
        decoder = model.get_decoder()
        for index, layer in enumerate(decoder.layers[PLAIN_LAYERS:]):
            scale_heads(layer.self_attn, decoder.rotary_emb, partial(choose, index), undo)
        undo.enter_context(decoder.register_forward_pre_hook(lambda *_: chosen.clear()))
        undo.enter_context(decoder.register_forward_hook(remember))
        return undo.pop_all()


def _position_awareness(queries: Tensor, keys: Tensor, inputs: Inputs, scaling: float) -> Tensor:
    """[batch, heads]: how many keys stand out for the last query, under the model's own RoPE."""
    cos, sin = (table[:, :, None].float() for table in inputs["position_embeddings"])
    last = rotate(queries[:, -1].float(), cos[:, -1], sin[:, -1]).unflatten(1, (keys.shape[2], -1))
    scores = torch.einsum("bkgd,btkd->bkgt", last, rotate(keys.float(), cos, sin)).flatten(1, 2)

    mask = inputs.get("attention_mask")
    if mask is None:
        visible = torch.ones_like(scores, dtype=torch.bool)
    elif mask.ndim == 2:  # flash attention
        visible = mask[:, None].bool()
    else:
        visible = mask[:, :, -1] if mask.dtype == torch.bool else mask[:, :, -1] == 0
    attention = (scores * scaling).masked_fill(~visible, -torch.inf).softmax(-1)
    return (attention >= STANDS_OUT / visible.sum(-1, keepdim=True)).sum(-1)

"""Attention Buckets (Chen et al., arXiv 2312.04455): one run per RoPE base, mixed at each step.

The runs go through the model as one batch. In the cache they lie side by side as heads, so it
keeps one row a prompt, and whatever generates needs to know nothing of them.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, PreTrainedModel

from posbias.rope.angles import SeveralBases, has_kinds, with_base
from posbias.rope.families import TOKENS, Unsupported, is_close, outputs, tried_on_a_miniature
from posbias.rope.heads import Arguments, Inputs
from posbias.rope.patch import Demands, RopePatch, patching, replace_tables

RATIOS = (1.0, 1.3, 1.6, 1.9, 2.2, 2.5, 2.8)  # to the model's own base
_PER_ROW = ("input_ids", "inputs_embeds", "attention_mask", "position_ids")


@dataclass
class _RunsAsHeads:
    cache: Cache
    runs: int

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """[batch · runs, heads, tokens, head size], stored as [batch, runs · heads, ...]."""
        folded = (t.unflatten(0, (-1, self.runs)).flatten(1, 2) for t in (keys, values))
        whole = self.cache.update(*folded, *args, **kwargs)
        return tuple(t.unflatten(1, (self.runs, -1)).flatten(0, 1) for t in whole)


def attention_buckets(model: PreTrainedModel) -> RopePatch:
    """As in the authors' code, a run's confidence is its top logit, and logits are mixed."""
    check_buckets(model.config)
    return _install(model, RATIOS)


@tried_on_a_miniature("Attention Buckets")
def check_buckets(model: PreTrainedModel) -> None:
    """Two runs under one other base must give that base's logits, also from a cache."""
    decoder = model.get_decoder()
    stock = outputs(model)
    if has_kinds(decoder.rotary_emb):
        raise Unsupported("has a base for each kind of layer")
    if not torch.allclose(model.get_output_embeddings()(outputs(decoder)), stock, atol=1e-4):
        raise Unsupported("rescales its logits, by which the runs are weighed")
    with _install(model, (1e-3, 1e-3)):
        first = model(input_ids=TOKENS[:, :-1], use_cache=True)
        last = model(input_ids=TOKENS[:, -1:], cache=first.cache)
    base = decoder.rotary_emb.config.rope_parameters["rope_theta"]
    decoder.rotary_emb = with_base(decoder.rotary_emb, 1e-3 * base)
    if not is_close(torch.cat([first.logits, last.logits], dim=1), outputs(model), stock):
        raise Unsupported("is not supported, since its runs cannot share a cache")


def _install(model: PreTrainedModel, ratios: tuple[float, ...]) -> RopePatch:
    runs = len(ratios)

    def repeat_rows(_: nn.Module, args: Arguments, inputs: Inputs) -> tuple[Arguments, Inputs]:
        given = {name: inputs[name] for name in _PER_ROW if inputs.get(name) is not None}
        rows = max(map(len, given.values()))  # position ids may have one row for all
        for name, tensor in given.items():
            given[name] = tensor.repeat_interleave(runs * rows // len(tensor), dim=0)
        return args, inputs | given

    def tables(states: Tensor, position_ids: Tensor) -> tuple[Tensor, ...]:
        ids = position_ids[::runs].expand(len(states) // runs, -1)
        return tuple(table.flatten(0, 1) for table in bases(states, ids))

    def fold_cache(_: nn.Module, args: Arguments, inputs: Inputs) -> tuple[Arguments, Inputs]:
        cache = inputs.get("cache")
        return args, inputs if cache is None else inputs | {"cache": _RunsAsHeads(cache, runs)}

    def mix(_: nn.Module, args: Arguments, logits: Tensor) -> Tensor:
        by_run = logits.unflatten(0, (-1, runs)).float()  # [batch, runs, tokens, vocabulary]
        return (by_run.amax(-1, keepdim=True).softmax(dim=1) * by_run).sum(dim=1)

    with patching(model, Demands(cache_copies=runs)) as undo:
        decoder = model.get_decoder()
        bases = SeveralBases(decoder.rotary_emb, ratios)
        undo.enter_context(decoder.register_forward_pre_hook(repeat_rows, with_kwargs=True))
        replace_tables(decoder, tables, undo)
        for layer in decoder.layers:
            hook = layer.self_attn.register_forward_pre_hook(fold_cache, with_kwargs=True)
            undo.enter_context(hook)
        undo.enter_context(model.get_output_embeddings().register_forward_hook(mix))
        return undo.pop_all()

"""Reading a batch of prompts so that text which they share is computed once.

In a sweep, a question's prompts agree up to the gold item. Each prompt takes the keys and values
of its longest known prefix from a donor, and only the rest is read. Prompts whose rests are about
equally long are read together, since a short rest alone would leave the hardware idle.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from posbias.backends.encoding import shared_length
from posbias.backends.prefill import Batch, padded

# Beyond this many tokens a pass gets no faster per token. On a CPU it gets slower.
CPU_PASS_TOKENS = 1024
ACCELERATOR_PASS_TOKENS = 8192
# The shortest rest in a pass is at least this share of the longest, to which all are stretched.
SIMILAR = 0.9


def can_share_prefixes(config: Any) -> bool:
    """Only a cache of keys and values can be cut back to a prefix."""
    layers = DynamicCache(config=config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


@dataclass(eq=False)
class _Prompt:
    ids: list[int]
    donor: "_Prompt | None" = None
    rest: int = 0  # tokens that the donor does not have
    # Once read: each layer's [2 (keys, values), heads, tokens, head size], and the next logits.
    layers: list[Tensor] = field(default_factory=list)
    logits: Tensor = field(init=False)


class SharedPrefill:
    """Remembers its last prompt, for a question that runs on into the next batch."""

    def __init__(self) -> None:
        self._carried: list[_Prompt] = []

    def __call__(self, model: Any, prompts: list[list[int]]) -> tuple[Batch, Tensor]:
        """The batch, and the logits after each prompt: [rows, vocabulary]."""
        rows: list[_Prompt] = []
        for ids in prompts:
            known = {p: min(shared_length(p.ids, ids), len(ids) - 1) for p in self._carried + rows}
            donor = max(known, key=known.__getitem__, default=None)  # of equals, the earliest
            rows.append(_Prompt(ids, donor, len(ids) - (known[donor] if donor else 0)))

        most = CPU_PASS_TOKENS if model.device.type == "cpu" else ACCELERATOR_PASS_TOKENS
        while ready := [p for p in rows if not p.layers and (not p.donor or p.donor.layers)]:
            ready.sort(key=lambda prompt: -prompt.rest)
            similar = [prompt for prompt in ready if prompt.rest >= SIMILAR * ready[0].rest]
            _read(model, similar[: max(1, most // ready[0].rest)])

        self._carried = [_Prompt(rows[-1].ids, layers=list(rows[-1].layers))]
        _, mask = padded(prompts, "left", model.device)
        cache = _joined([(row.layers, len(row.ids)) for row in rows], release=True)
        return Batch(model, mask, cache), torch.stack([row.logits for row in rows])


def _read(model: Any, prompts: list[_Prompt]) -> None:
    """One pass over the last `rest` tokens of each. The first prompt has the longest rest."""
    rest = prompts[0].rest
    ids, mask = padded([prompt.ids for prompt in prompts], "left", model.device)
    prefixes = [(p.donor.layers if p.donor else [], max(0, len(p.ids) - rest)) for p in prompts]
    batch = Batch(model, mask, _joined(prefixes))
    logits = batch.read(ids[:, -rest:])
    for row, prompt in enumerate(prompts):
        own = row, slice(None), slice(-len(prompt.ids), None)
        prompt.layers = [torch.stack([keys[own], values[own]]) for keys, values, *_ in batch.cache]
        prompt.logits = logits[row, -1]


def _joined(prefixes: list[tuple[list[Tensor], int]], release: bool = False) -> DynamicCache:
    """A left-padded cache of the first so many tokens of each prompt's layers.

    With `release`, each layer is let go once copied, so that the batch is never held twice.
    """
    # Without a config the cache keeps every key, and masks alone enforce a sliding window.
    cache = DynamicCache()
    widest, width = max(prefixes, key=lambda prefix: prefix[1])
    for index in range(len(widest) if width else 0):
        _, heads, _, size = widest[index].shape
        joined = widest[index].new_zeros(2, len(prefixes), heads, width, size)
        for row, (layers, tokens) in enumerate(prefixes):
            if tokens:
                joined[:, row, :, -tokens:] = layers[index][:, :, :tokens]
            if release:
                layers[index] = torch.empty(0)
        cache.update(joined[0], joined[1], index)
    return cache

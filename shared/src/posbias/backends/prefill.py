"""Reading a batch of prompts into one left-padded cache, ready to be continued together."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from posbias.backends.encoding import shared_length

KeysAndValues = list[tuple[Tensor, Tensor]]  # per layer, each [1, heads, tokens, head size]


@dataclass
class Batch:
    model: Any
    mask: Tensor  # [rows, tokens read]; 0 is padding
    cache: Any = None

    def read(self, ids: Tensor, last_only: bool = True) -> Tensor:
        """Read `ids`, which `mask` already covers. Gives logits [rows, tokens, vocabulary]."""
        positions = (self.mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = self.model(
            input_ids=ids,
            attention_mask=self.mask,
            position_ids=positions,
            cache=self.cache,
            use_cache=True,
            logits_to_keep=int(last_only),
        )
        self.cache = output.cache
        return output.logits.float()

    def extend(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        self.mask = torch.cat([self.mask, torch.ones_like(ids) if mask is None else mask], dim=1)
        return self.read(ids, last_only=False)

    def keep(self, rows: Tensor) -> None:
        self.mask = self.mask[rows]
        self.cache.reorder_cache(rows)


def padded(rows: list[list[int]], side: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids and their mask, each [rows, longest]."""

    def stack(tensors: list[Tensor]) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_side=side).to(device)

    ids = [torch.tensor(row, dtype=torch.long) for row in rows]
    return stack(ids), stack([torch.ones_like(row) for row in ids])


def plain_prefill(model: Any, prompts: list[list[int]]) -> tuple[Batch, Tensor]:
    """The batch, and the logits after each prompt: [rows, vocabulary]."""
    ids, mask = padded(prompts, "left", model.device)
    batch = Batch(model, mask)
    return batch, batch.read(ids)[:, -1]


def can_share_prefixes(config: Any) -> bool:
    """Only a cache of keys and values can be cut back to a prefix."""
    layers = DynamicCache(config=config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


class SharedPrefill:
    """Reads each prompt from where it parts from the one before, and never reads padding.

    In a sweep by rising position, that reuses all the text before the previous gold item.
    """

    def __init__(self) -> None:
        self._ids: list[int] = []
        self._layers: KeysAndValues = []

    def __call__(self, model: Any, prompts: list[list[int]]) -> tuple[Batch, Tensor]:
        _, mask = padded(prompts, "left", model.device)
        logits, rows = [], []
        for ids in prompts:
            logits.append(self._read(model, ids))
            rows.append(list(self._layers))

        # Without a config the cache keeps every key, and masks alone enforce a sliding window.
        cache, width = DynamicCache(), mask.shape[1]
        for layer in range(len(self._layers)):
            # Popping frees each layer as it is copied, so the batch is never held twice.
            keys, values = (
                torch.cat([pad(t, (0, 0, width - t.shape[2], 0)) for t in tensors])
                for tensors in zip(*(row.pop(0) for row in rows), strict=True)
            )
            cache.update(keys, values, layer)
        return Batch(model, mask, cache), torch.stack(logits)

    def _read(self, model: Any, ids: list[int]) -> Tensor:
        known = min(shared_length(self._ids, ids), len(ids) - 1)
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(self._layers if known else []):
            cache.update(keys[:, :, :known], values[:, :, :known], layer)
        tokens, mask = padded([ids], "left", model.device)
        logits = Batch(model, mask, cache).read(tokens[:, known:])
        self._ids, self._layers = ids, [(keys, values) for keys, values, *_ in cache]
        return logits[0, -1]

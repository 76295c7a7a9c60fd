"""The keys and values of a whole batch, allocated once and written in place.

transformers' own cache copies itself for every new token, and for every row that leaves.
"""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from transformers import Cache
from transformers.cache_utils import DynamicLayer


@dataclass
class BatchCache:
    rows: int
    columns: int
    # Each layer's keys and values: [rows, heads, columns, head size].
    layers: list[list[Tensor]] = field(default_factory=list)

    def add_layer(self, like: list[Tensor]) -> list[Tensor]:
        """Zeros, since a NaN in a padding column would pass through the mask."""
        shapes = ((self.rows, part.shape[1], self.columns, part.shape[3]) for part in like)
        self.layers.append([like[0].new_zeros(shape) for shape in shapes])
        return self.layers[-1]

    def window(self, rows: slice, first: int, end: int) -> Cache:
        """For a model: these rows, which have read the columns from `first` to before `end`.

        It keeps every key, and masks alone enforce a sliding window.
        """
        cache = Cache(layer_class_to_replicate=partial(_Window, self, rows, first))  # type: ignore[arg-type]
        for buffers in self.layers:
            cache.layers.append(_Window(self, rows, first, end - first, buffers))
        return cache


class _Window(DynamicLayer):
    def __init__(
        self,
        whole: BatchCache,
        rows: slice,
        first: int,
        length: int = 0,
        buffers: list[Tensor] | None = None,
    ) -> None:
        super().__init__()
        self._whole = whole
        self._place = rows, slice(None), slice(first, None)
        self._length = length
        self._parts = [buffer[self._place] for buffer in buffers or ()]

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: object, **__: object
    ) -> tuple[Tensor, Tensor]:
        new = [key_states, value_states]
        if not self._parts:
            self._parts = [buffer[self._place] for buffer in self._whole.add_layer(new)]
        start = self._length
        self._length += key_states.shape[2]
        for part, states in zip(self._parts, new, strict=True):
            part[:, :, start : self._length] = states
        self.keys, self.values = (part[:, :, : self._length] for part in self._parts)
        self.is_initialized = True
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Only the rows that change their place are copied."""
        moved = (beam_idx != torch.arange(len(beam_idx), device=beam_idx.device)).nonzero()[:, 0]
        for part in self._parts:
            part[moved.to(part.device)] = part[beam_idx[moved].to(part.device)]
        self._parts = [part[: len(beam_idx)] for part in self._parts]

"""Reading a batch of prompts into one left-padded cache, ready to be continued together.

`plain_prefill` reads every prompt whole. `SharedPrefill` computes the text that prompts share only
once: in a sweep, a question's prompts agree up to the gold item.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, PreTrainedConfig, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from posbias.errors import InputError
from posbias.models.encoding import shared_length
from posbias.models.interface import NOT_FINITE
from posbias.models.patches import FindSpans, telling_spans

# Shortcuts that change no result on these families, and are not taken on others.
LIKE_LLAMA = ("llama", "mistral", "qwen2", "qwen3")
# These multiply their input by the mask, which must then cover the new tokens alone.
WITHOUT_ATTENTION = ("mamba", "mamba2", "falcon_mamba")

# Beyond this many tokens a pass gets no faster per token. On a CPU it gets slower.
CPU_PASS_TOKENS = 1024
ACCELERATOR_PASS_TOKENS = 8192
# All rests of a pass are stretched to the longest. A pass of its own would cost a prompt more
# than so many tokens on a CPU, and elsewhere more than this share of its rest.
CPU_STRETCH = 16
ACCELERATOR_STRETCH = 0.1


@dataclass
class Batch:
    model: PreTrainedModel
    mask: Tensor  # [rows, tokens read]; 0 is padding
    prompts: list[int]  # which of the prompts each row holds
    cache: Any = None
    find_spans: FindSpans | None = None  # of its only prompt, under a patch that reads alone

    def read(self, ids: Tensor, last_only: bool = True) -> Tensor:
        """Read `ids`, which `mask` already covers. Gives logits [rows, tokens, vocabulary]."""
        positions = (self.mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        is_recurrent = self.model.config.model_type in WITHOUT_ATTENTION
        with self._around_a_pass(last_only):
            output = self.model(
                input_ids=ids,
                attention_mask=self.mask[:, -ids.shape[1] :] if is_recurrent else self.mask,
                position_ids=positions,
                cache=self.cache,
                use_cache=True,
                logits_to_keep=int(last_only),
            )
        if "cache" not in output:
            family = self.model.config.model_type
            raise InputError(f"{family} models are not supported, since they return no cache")
        self.cache = output.cache
        check_finite(output.logits)
        return output.logits.float()

    def extend(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        self.mask = torch.cat([self.mask, torch.ones_like(ids) if mask is None else mask], dim=1)
        return self.read(ids, last_only=False)

    def keep(self, rows: list[int]) -> None:
        """Rows from the end take the places of those that go, so that few have to move."""
        staying = set(rows)
        from_the_end = [row for row in rows if row >= len(staying)]
        rows = [row if row in staying else from_the_end.pop() for row in range(len(staying))]
        chosen = torch.tensor(rows, device=self.mask.device)
        self.mask = self.mask[chosen]
        self.prompts = [self.prompts[row] for row in rows]
        self.cache.reorder_cache(chosen)

    def _around_a_pass(self, last_only: bool) -> AbstractContextManager[object]:
        if self.find_spans:
            return telling_spans(self.model, self.find_spans)
        if not last_only or self.model.config.model_type not in LIKE_LLAMA:
            return nullcontext()
        # The top MLP's output reaches no key or value, so only the last token needs it.
        mlp = self.model.get_decoder().layers[-1].mlp
        return mlp.register_forward_pre_hook(lambda _, states: states[0][:, -1:])


def check_finite(logits: Tensor) -> None:
    if not torch.stack(logits.aminmax()).isfinite().all():
        raise InputError(NOT_FINITE)


def padded(rows: list[list[int]], side: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids and their mask, each [rows, longest]."""

    def stack(tensors: list[Tensor]) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_side=side).to(device)

    ids = [torch.tensor(row, dtype=torch.long) for row in rows]
    return stack(ids), stack([torch.ones_like(row) for row in ids])


def plain_prefill(
    model: PreTrainedModel, prompts: list[list[int]], find_spans: FindSpans | None
) -> tuple[Batch, Tensor]:
    """The batch, and the logits after each prompt: [rows, vocabulary]."""
    ids, mask = padded(prompts, "left", model.device)
    batch = Batch(model, mask, list(range(len(prompts))), find_spans=find_spans)
    return batch, batch.read(ids)[:, -1]


def can_share_prefixes(config: PreTrainedConfig) -> bool:
    """Only a cache of keys and values can be cut back to a prefix."""
    layers = DynamicCache(config=config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


@dataclass
class BatchCache:
    """The keys and values of a whole batch, allocated once and written in place.

    transformers' own cache copies itself for every new token, and for every row that leaves.
    """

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


@dataclass(eq=False)
class _Prompt:
    ids: list[int]
    number: int = 0  # its place in the batch
    donor: "_Prompt | None" = None
    rest: int = 0  # tokens that the donor does not have
    # Once read: each layer's keys and values, [1, heads, tokens, head size].
    layers: list[list[Tensor]] = field(default_factory=list)


class SharedPrefill:
    """Each prompt takes the keys and values of its longest known prefix from a donor.

    Only the rest is read. Prompts whose rests are about equally long are read together, since a
    short rest alone would leave the hardware idle. The last prompt is remembered, for a question
    that runs on into the next batch.
    """

    def __init__(self) -> None:
        self._carried: list[_Prompt] = []

    def __call__(
        self, model: PreTrainedModel, prompts: list[list[int]], room: int
    ) -> tuple[Batch, Tensor]:
        """The batch, with `room` for more tokens, and the logits after each of its rows."""
        waiting = self._with_donors(prompts)
        width = max(map(len, prompts))
        cache = BatchCache(len(prompts), width + room)
        rows: list[_Prompt] = []  # in the order of reading, so that a pass's rows lie together
        logits = []
        while ready := [p for p in waiting if not p.layers and (not p.donor or p.donor.layers)]:
            together = _next_pass(ready, on_cpu=model.device.type == "cpu")
            logits.append(_read(model, together, cache, len(rows), width))
            rows += together

        layers = [[part.clone() for part in layer] for layer in waiting[-1].layers]
        self._carried = [_Prompt(prompts[-1], layers=layers)]
        _, mask = padded([row.ids for row in rows], "left", model.device)
        window = cache.window(slice(None), 0, width)
        return Batch(model, mask, [row.number for row in rows], window), torch.cat(logits)

    def _with_donors(self, prompts: list[list[int]]) -> list[_Prompt]:
        earlier, self._carried = self._carried, []
        for number, ids in enumerate(prompts):
            known = {p: min(shared_length(p.ids, ids), len(ids) - 1) for p in earlier}
            donor = max(known, key=known.__getitem__, default=None)  # of equals, the earliest
            earlier.append(_Prompt(ids, number, donor, len(ids) - (known[donor] if donor else 0)))
        return earlier[-len(prompts) :]


def _next_pass(ready: list[_Prompt], on_cpu: bool) -> list[_Prompt]:
    ready = sorted(ready, key=lambda prompt: -prompt.rest)
    longest = ready[0].rest
    stretch = CPU_STRETCH if on_cpu else ACCELERATOR_STRETCH * longest
    tokens = CPU_PASS_TOKENS if on_cpu else ACCELERATOR_PASS_TOKENS
    similar = [prompt for prompt in ready if prompt.rest >= longest - stretch]
    return similar[: max(1, tokens // longest)]


def _read(
    model: PreTrainedModel, prompts: list[_Prompt], cache: BatchCache, first_row: int, width: int
) -> Tensor:
    """One pass over the last `rest` tokens of each. The first prompt has the longest rest.

    Every prompt ends at the cache's column `width`.
    """
    rest = prompts[0].rest
    for row, prompt in enumerate(prompts, first_row):
        _copy_prefix(prompt, cache, row, slice(width - len(prompt.ids), width - rest))
    ids, mask = padded([prompt.ids for prompt in prompts], "left", model.device)
    rows = slice(first_row, first_row + len(prompts))
    window = cache.window(rows, width - ids.shape[1], width - rest)
    logits = Batch(model, mask, [prompt.number for prompt in prompts], window).read(ids[:, -rest:])
    for row, prompt in enumerate(prompts, first_row):
        own = slice(row, row + 1), slice(None), slice(width - len(prompt.ids), width)
        prompt.layers = [[part[own] for part in layer] for layer in cache.layers]
    return logits[:, -1]


def _copy_prefix(prompt: _Prompt, cache: BatchCache, row: int, columns: slice) -> None:
    donor, prompt.donor = prompt.donor, None  # the last batch's prompt can then be freed
    tokens = columns.stop - columns.start
    if not donor or tokens <= 0:
        return
    for number, parts in enumerate(donor.layers):
        buffers = cache.layers[number] if number < len(cache.layers) else cache.add_layer(parts)
        for buffer, part in zip(buffers, parts, strict=True):
            buffer[row, :, columns] = part[0, :, :tokens]

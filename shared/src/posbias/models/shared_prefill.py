"""Reading a batch of prompts so that text which they share is computed once.

In a sweep, a question's prompts agree up to the gold item. Each prompt takes the keys and values
of its longest known prefix from a donor, and only the rest is read. Prompts whose rests are about
equally long are read together, since a short rest alone would leave the hardware idle.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedConfig, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from posbias.models.batch_cache import BatchCache
from posbias.models.encoding import shared_length
from posbias.models.prefill import Batch, padded

# Beyond this many tokens a pass gets no faster per token. On a CPU it gets slower.
CPU_PASS_TOKENS = 1024
ACCELERATOR_PASS_TOKENS = 8192
# All rests of a pass are stretched to the longest. A pass of its own would cost a prompt more
# than so many tokens on a CPU, and elsewhere more than this share of its rest.
CPU_STRETCH = 16
ACCELERATOR_STRETCH = 0.1


def can_share_prefixes(config: PreTrainedConfig) -> bool:
    """Only a cache of keys and values can be cut back to a prefix."""
    layers = DynamicCache(config=config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


@dataclass(eq=False)
class _Prompt:
    ids: list[int]
    number: int = 0  # its place in the batch
    donor: "_Prompt | None" = None
    rest: int = 0  # tokens that the donor does not have
    # Once read: each layer's keys and values, [1, heads, tokens, head size].
    layers: list[list[Tensor]] = field(default_factory=list)


class SharedPrefill:
    """Remembers its last prompt, for a question that runs on into the next batch."""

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

"""Attention as plain products over blocks of queries, which can reach oneDNN.

A block reads only the keys that its mask lets it see. The scores stay in float32, as they do in
torch's fused attention: some models' scores are so large that bfloat16 would lose their order.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

BLOCK = 64  # queries
FEWEST_QUERIES = 16  # with fewer, as in decoding, the fused attention is faster
HIDDEN = -1e30  # finite, so that a padding token, which sees nothing, gives no NaN


class Block(NamedTuple):
    queries: slice
    keys: slice  # from the first to the last that any of the queries sees
    masked: slice  # of `keys`: those that some query does not see
    bias: Tensor  # [rows or 1, 1, 1, queries, masked]


def attend_in_blocks(
    query: Tensor, key: Tensor, value: Tensor, blocks: list[Block], scaling: float | None
) -> Tensor:
    """[rows, heads, tokens, head size] → [rows, queries, heads, head size]"""
    with torch.autocast("cpu", enabled=False):
        return _Attention.apply(query, key, value, blocks, scaling or query.shape[-1] ** -0.5)


def blocks_for(
    module: nn.Module, query: Tensor, key: Tensor, mask: Tensor | None, options: dict[str, Any]
) -> list[Block] | None:
    """None for all that is left to the fused attention."""
    is_unusual = any(options.get(name) is not None for name in ("position_bias", "softcap"))
    if is_unusual or options.get("dropout") or query.device.type != "cpu":
        return None
    rows, _, queries, _ = query.shape
    keys = key.shape[2]
    if queries < FEWEST_QUERIES or rows != len(key):
        return None
    if query.dtype not in (torch.float32, torch.bfloat16):
        return None
    if mask is None:
        is_causal = options.get("is_causal")
        is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        return _causal_blocks(queries) if is_causal and queries == keys else None
    if mask.dtype != torch.bool or mask.shape[1:] != (1, queries, keys):
        return None
    if mask not in _blocks_of_masks:
        _blocks_of_masks[mask] = _masked_blocks(mask)
    return _blocks_of_masks[mask]


_blocks_of_masks = WeakIdKeyDictionary()  # all layers of a pass get the same mask


@lru_cache(maxsize=1)
def _causal_blocks(tokens: int) -> list[Block]:
    later = torch.full((1, 1, 1, BLOCK, BLOCK), HIDDEN, dtype=torch.float32).triu(1)
    blocks = []
    for start in range(0, tokens, BLOCK):
        end = min(start + BLOCK, tokens)
        bias = later[..., : end - start, : end - start]
        blocks.append(Block(slice(start, end), slice(0, end), slice(start, end), bias))
    return blocks


def _masked_blocks(mask: Tensor) -> list[Block]:
    blocks = []
    for start in range(0, mask.shape[2], BLOCK):
        queries = slice(start, start + BLOCK)
        sees = mask[:, :, None, queries]
        keys = _span(sees.flatten(0, -2).any(dim=0))
        masked = _span(~sees[..., keys].flatten(0, -2).all(dim=0))
        bias = torch.where(sees[..., keys][..., masked], 0.0, HIDDEN)
        blocks.append(Block(queries, keys, masked, bias))
    return blocks


def _span(flags: Tensor) -> slice:
    """From the first that is set to the last. With none, just the first place."""
    places = flags.nonzero().flatten().tolist() or [0]
    return slice(places[0], places[-1] + 1)


class _Attention(torch.autograd.Function):
    """The backward pass computes the weights again, so memory grows only with the length.

    The query heads that share a key head are stacked as more queries: a block's tensors are
    [rows, key heads, group · queries, ...].
    """

    @staticmethod
    def forward(
        context: Any, query: Tensor, key: Tensor, value: Tensor, blocks: list[Block], scaling: float
    ) -> Tensor:
        rows, heads, queries, _ = query.shape
        output = value.new_empty(rows, queries, heads, value.shape[-1])
        scaled, keys = _grouped(query.float() * scaling, key), key.float()
        outputs = _grouped(output.transpose(1, 2), key)
        for block in blocks:
            weights = _weights(scaled, keys, block).to(value.dtype)
            _put(outputs, block, weights @ value[:, :, block.keys])
        context.save_for_backward(query, key, value)
        context.blocks = blocks
        context.scaling = scaling
        return output

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value = context.saved_tensors
        scaled, keys = _grouped(query.float() * context.scaling, key), key.float()
        d_outputs = _grouped(gradients[0].transpose(1, 2), key)
        d_scaled = torch.empty_like(scaled)
        d_keys = torch.zeros_like(keys)
        d_values = torch.zeros_like(value, dtype=torch.float32)
        for block in context.blocks:
            weights = _weights(scaled, keys, block)
            d_output = _take(d_outputs, block)
            d_values[:, :, block.keys] += weights.to(value.dtype).mT @ d_output
            # For w = softmax(s): ds = w · (dw − Σ w · dw)
            d_scores = weights * (d_output @ value[:, :, block.keys].mT)
            d_scores.addcmul_(weights, d_scores.sum(dim=-1, keepdim=True), value=-1)
            _put(d_scaled, block, d_scores @ keys[:, :, block.keys])
            d_keys[:, :, block.keys] += d_scores.mT @ _take(scaled, block)
        d_query = d_scaled.flatten(1, 2) * context.scaling
        return d_query.to(query.dtype), d_keys.to(key.dtype), d_values.to(value.dtype), None, None


def _weights(scaled: Tensor, keys: Tensor, block: Block) -> Tensor:
    scores = _take(scaled, block) @ keys[:, :, block.keys].mT
    scores.unflatten(2, (scaled.shape[2], -1))[..., block.masked].add_(block.bias)
    return torch.softmax(scores, dim=-1, out=scores)


def _grouped(heads: Tensor, key: Tensor) -> Tensor:
    """[rows, heads, queries, size] → [rows, key heads, group, queries, size]"""
    return heads.unflatten(1, (key.shape[1], -1))


def _take(grouped: Tensor, block: Block) -> Tensor:
    return grouped[:, :, :, block.queries].flatten(2, 3)


def _put(grouped: Tensor, block: Block, stacked: Tensor) -> None:
    grouped[:, :, :, block.queries] = stacked.unflatten(2, (grouped.shape[2], -1))

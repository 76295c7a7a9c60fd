"""Attention weights, and where in a prompt the last token looks."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from transformers import PreTrainedModel


@contextmanager
def giving_attention_weights(model: PreTrainedModel) -> Iterator[None]:
    """Only the eager implementation answers `output_attentions`."""
    usual = model.config._attn_implementation
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(usual)


@torch.inference_mode()
def last_attention(model: PreTrainedModel, ids: list[int]) -> Tensor:
    """[tokens]: the mean over heads and layers."""
    decoder, tokens = model.get_decoder(), torch.tensor([ids], device=model.device)
    cache = decoder(input_ids=tokens[:, :-1], use_cache=True).cache
    with giving_attention_weights(model):  # one row takes no memory
        layers = decoder(input_ids=tokens[:, -1:], cache=cache, output_attentions=True).attentions
    rows = (layer[0, :, -1].float().mean(dim=0) for layer in layers)
    # A sliding window's cache holds only the last keys.
    whole = [torch.nn.functional.pad(row, (len(ids) - len(row), 0)) for row in rows]
    return torch.stack(whole).mean(dim=0)

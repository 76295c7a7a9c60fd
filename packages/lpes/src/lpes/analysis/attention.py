"""Where in a prompt the last token looks."""

from typing import Any

import torch

BINS = 20


@torch.inference_mode()
def attention_by_place(model: Any, ids: list[int]) -> list[float]:
    """The last token's mean attention in each twentieth of the prompt, against an even spread.

    The first token is left out, since it is a sink that would flatten all else.
    """
    decoder, tokens = model.get_decoder(), torch.tensor([ids], device=model.device)
    cache = decoder(input_ids=tokens[:, :-1], use_cache=True).cache
    usual = model.config._attn_implementation
    model.set_attn_implementation("eager")  # only it gives weights, and one row takes no memory
    try:
        layers = decoder(input_ids=tokens[:, -1:], cache=cache, output_attentions=True).attentions
    finally:
        model.set_attn_implementation(usual)
    rows = (layer[0, :, -1].float().mean(dim=0) for layer in layers)
    # A sliding window's cache holds only the last keys.
    whole = [torch.nn.functional.pad(row, (len(ids) - len(row), 0)) for row in rows]
    weights = torch.stack(whole).mean(dim=0)[1:]
    return [(part.mean() / weights.mean()).item() for part in weights.tensor_split(BINS)]

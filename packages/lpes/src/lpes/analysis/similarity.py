"""Representational similarity analysis. The paper's recipe is unknown, so this one is ours."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from lpes.curves import RopeScales, rounded
from posbias.rope.patch import patch_rope


def variations(
    smooth: RopeScales, plain_layers: int, random: np.random.Generator
) -> dict[str, RopeScales]:
    """The noise has the spread that the curve itself has over layers, in log(scale)."""
    plain, curve = smooth[:plain_layers], np.array(smooth[plain_layers:])
    noise = random.normal(0, np.log(curve).std(), len(curve))
    return {
        "smooth": smooth,
        "noisy": plain + rounded(curve * np.exp(noise)),
        "shuffled": plain + rounded(random.permutation(curve)),
    }


@torch.inference_mode()
def distances(
    model: PreTrainedModel, ids: list[int], rivals: Mapping[str, RopeScales]
) -> dict[str, float]:
    """The paper's comparison of representations under smooth, noisy and shuffled scales.

    For each set of scales, 1 − r between its structure and the base model's, over layers.
    """
    base, found = _states(model, ids), {}
    for name, rope_scales in rivals.items():
        with patch_rope(model, scales=rope_scales):
            layers = zip(base, _states(model, ids), strict=True)
        agreement = [
            torch.corrcoef(torch.stack(list(map(_structure, pair))))[0, 1] for pair in layers
        ]
        found[name] = 1 - torch.stack(agreement).mean().item()
    return found


def _states(model: PreTrainedModel, ids: list[int]) -> list[Tensor]:
    """Each layer's [tokens, width]."""
    tokens = torch.tensor([ids], device=model.device)
    output = model.get_decoder()(input_ids=tokens, output_hidden_states=True, use_cache=False)
    return [states[0] for states in output.hidden_states[1:]]


def _structure(states: Tensor) -> Tensor:
    """The correlation between the states of every two tokens."""
    rows, columns = torch.triu_indices(len(states), len(states), 1, device=states.device)
    return torch.corrcoef(states.float())[rows, columns]

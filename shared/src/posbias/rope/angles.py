"""The cos and sin tables of RoPE under other scales and bases, and the rotation itself."""

import copy
from typing import Any

import torch
from torch import Tensor, nn


def cos_sin(rotary: Any, positions: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Positions [...] in float32 → cos and sin, each [..., head size], as `rotary` would give."""
    # Float32 until the end: bfloat16 cannot tell position 4096 from 4097.
    angles = positions[..., None] * rotary.inv_freq.to(positions.device, torch.float32)
    cos, sin = (
        (half * rotary.attention_scaling).to(dtype) for half in (angles.cos(), angles.sin())
    )
    return torch.cat([cos, cos], dim=-1), torch.cat([sin, sin], dim=-1)


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    real, imaginary = heads.chunk(2, dim=-1)
    return heads * cos + torch.cat([-imaginary, real], dim=-1) * sin


def with_base(rotary: Any, base: float) -> nn.Module:
    """A rotary module with another base, and the model's own scaling."""
    config = copy.deepcopy(rotary.config)
    config.rope_parameters["rope_theta"] = base
    rebuilt: nn.Module = type(rotary)(config).to(rotary.inv_freq.device)
    return rebuilt


class SeveralBases:
    """The model's own base times each of `ratios`."""

    def __init__(self, rotary: Any, ratios: tuple[float, ...]) -> None:
        native = rotary.config.rope_parameters["rope_theta"]
        self._rotaries = [with_base(rotary, native * ratio) for ratio in ratios]

    def __call__(self, like: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Ids [batch, tokens] → cos and sin, each [batch, bases, tokens, head size]."""
        cos, sin = zip(*(rotary(like, position_ids) for rotary in self._rotaries), strict=True)
        return torch.stack(cos, dim=1), torch.stack(sin, dim=1)

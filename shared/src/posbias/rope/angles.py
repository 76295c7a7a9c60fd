"""The cos and sin tables of RoPE under other scales and bases, and the rotation itself."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Tables = tuple[Tensor, Tensor]  # cos and sin


def has_kinds(rotary: Any) -> bool:
    """Whether it has a table for each kind of layer, as Gemma 3's has."""
    return isinstance(getattr(rotary, "rope_type", None), dict)


def table_maker(rotary: Any, kind: str | None = None) -> Callable[[Tensor, Tensor], Tables]:
    """(a tensor of the wanted dtype, positions [..., n]) → cos and sin, each [..., n, size].

    The positions are in float32: bfloat16 cannot tell position 4096 from 4097.
    """
    # Its decorator would choose the frequencies anew, by the scaled length and not the real one.
    forward = inspect.unwrap(type(rotary).forward)
    more = (kind,) if kind else ()

    def tables(like: Tensor, positions: Tensor) -> Tables:
        cos, sin = forward(rotary, like, positions.flatten(0, -2), *more)
        return cos.unflatten(0, positions.shape[:-1]), sin.unflatten(0, positions.shape[:-1])

    return tables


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

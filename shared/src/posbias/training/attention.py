"""How a model attends while it trains."""

from typing import Any

import torch
from transformers.utils import is_flash_attn_2_available

from posbias.errors import InputError


def use_flash_if_possible(model: Any, device: torch.device, dtype: str) -> None:
    """Its kernels need 16 bits and an Ampere card or later. Otherwise SDPA stays."""
    fits = device.type == "cuda" and dtype != "float32" and model._supports_flash_attn
    if fits and is_flash_attn_2_available() and torch.cuda.get_device_capability(device)[0] >= 8:
        model.set_attn_implementation("flash_attention_2")


def set_attention_dropout(model: Any, share: float) -> None:
    """On the modules and not in the config, so that it does not follow the saved model."""
    layers = [m for m in model.modules() if type(vars(m).get("attention_dropout")) in (int, float)]
    if not layers:
        raise InputError(f"attention dropout cannot be set on {model.config.model_type} models")
    for layer in layers:
        layer.attention_dropout = share

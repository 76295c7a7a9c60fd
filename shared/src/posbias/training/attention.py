"""How a model attends while it trains."""

import torch
from transformers import PreTrainedModel, utils
from transformers.modeling_flash_attention_utils import _flash_attention_forward

from posbias.console import say
from posbias.errors import InputError


def use_flash_if_possible(
    model: PreTrainedModel, device: torch.device, dtype: str, *, dropout: bool = False
) -> None:
    """The newest installed version that passes a trial on this GPU. Otherwise SDPA stays."""
    if device.type != "cuda" or dtype == "float32" or not model._supports_flash_attn:
        return
    config = model.config.get_text_config()
    dropout = dropout or bool(getattr(config, "attention_dropout", 0))
    usual = config.hidden_size // config.num_attention_heads
    size = max(getattr(layer, "head_dim", None) or usual for layer in config.per_layer_config)
    for version in (2,) if dropout else (4, 3, 2):  # the newer ones would ignore dropout
        if getattr(utils, f"is_flash_attn_{version}_available")():
            name = f"flash_attention_{version}"
            try:
                check_flash(name, size, device, getattr(torch, dtype))
                model.set_attn_implementation(name)
                return
            except Exception as error:  # each version has its own limits, and its own compiler
                cause = str(error).strip().partition("\n")[0]
                say(f"Flash attention {version} is not used: {cause}")


def check_flash(name: str, head_size: int, device: torch.device, dtype: torch.dtype) -> None:
    """Two packed sequences must give SDPA's outputs and gradients."""
    drawn = torch.randn(3, 1, 64, 2, head_size, generator=torch.Generator().manual_seed(0))
    qkv = drawn.to(device, dtype).requires_grad_()  # each [batch, tokens, heads, head size]
    positions = torch.arange(32, device=device).repeat(2)[None]
    found = _flash_attention_forward(
        qkv[0], qkv[1], qkv[2], None, 64, True, position_ids=positions, attn_implementation=name
    )
    q, k, v = qkv.float().reshape(3, 2, 32, 2, head_size).transpose(2, 3)
    apart = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    outputs = found.float().flatten(), apart.transpose(1, 2).flatten()
    gradients = [torch.autograd.grad(output.square().sum(), qkv)[0].float() for output in outputs]
    if not all((a - b).norm() < 0.05 * b.norm() for a, b in (outputs, gradients)):
        raise ValueError("its results differ from SDPA's")


def set_attention_dropout(model: PreTrainedModel, share: float) -> None:
    """On the modules and not in the config, so that it does not follow the saved model."""
    layers = [m for m in model.modules() if type(vars(m).get("attention_dropout")) in (int, float)]
    if not layers:
        raise InputError(f"attention dropout cannot be set on {model.config.model_type} models")
    for layer in layers:
        layer.attention_dropout = share  # type: ignore[assignment]

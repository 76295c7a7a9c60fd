"""RoPE with a scale per layer, a scale per head, or another base.

A scale s turns position p into p / s, on top of whatever scaling the model has of its own.
transformers computes cos and sin once and hands them to every attention module, so a hook can
swap them. `position_ids` itself is left alone, since odd ids are taken for packed sequences.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self
from weakref import WeakSet

import torch
from torch import Tensor, nn

from posbias.errors import InputError

# Checked against stock transformers. Other families pair the dimensions in other ways.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3")

Scales = Tensor | Sequence[float] | Sequence[Sequence[float]]

_patched: WeakSet[nn.Module] = WeakSet()


class RopePatch:
    """Hooks on a model. `remove` them, or use the patch in a `with` statement."""

    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo

    def remove(self) -> None:
        self._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def patch_rope(model: Any, *, scales: Scales | None = None, base: float | None = None) -> RopePatch:
    """Apply `scales`, of shape [layers] or [layers, query heads], and a new `base`.

    Gradients reach scales given as a tensor. A cache filled before the change is of no use
    after it.
    """
    table = None if scales is None else torch.as_tensor(scales, dtype=torch.float32)
    check_patchable(model.config, table)
    if base is not None and not 1 < base < float("inf"):
        raise InputError(f"a RoPE base must be above 1, and this one is {base}")
    decoder = model.get_decoder()
    if decoder in _patched:
        raise InputError("the model already has a RoPE patch; remove that one first")

    with ExitStack() as undo:
        _patched.add(decoder)
        undo.callback(_patched.discard, decoder)
        rotary = decoder.rotary_emb
        if base is not None:
            rotary = _swap_base(rotary, base, undo)
        if table is not None:
            install = _scale_layer if table.ndim == 1 else _scale_heads
            table = table.to(model.device)
            for index, layer in enumerate(decoder.layers):
                install(layer.self_attn, partial(_cos_sin, rotary, table, index), undo)
        return RopePatch(undo.pop_all())


def check_patchable(config: Any, scales: Tensor | None) -> None:
    if config.model_type not in FAMILIES:
        has_rope = getattr(config, "rope_parameters", None)
        cause = "is not supported" if has_rope else "has no rotary position embedding"
        raise InputError(
            f"RoPE patching works on {', '.join(FAMILIES)}; {config.model_type} {cause}"
        )
    if scales is None:
        return
    layers, heads = config.num_hidden_layers, config.num_attention_heads
    if scales.shape not in ((layers,), (layers, heads)):
        given = " × ".join(map(str, scales.shape)) or "1"
        raise InputError(f"{given} scales do not fit a model of {layers} layers and {heads} heads")
    if not (scales.isfinite() & (scales > 0)).all():
        raise InputError("scales must be positive and finite")


# position_ids [batch, tokens] → cos and sin, each [batch, tokens, 1 or heads, head size]
Tables = Callable[[Tensor], tuple[Tensor, Tensor]]


def _cos_sin(rotary: Any, scales: Tensor, layer: int, ids: Tensor) -> tuple[Tensor, Tensor]:
    # Float32 throughout: bfloat16 cannot tell position 4096 from 4097.
    positions = ids[..., None].float() / scales[layer].to(ids.device)
    angles = positions[..., None] * rotary.inv_freq.to(ids.device, torch.float32)
    angles = torch.cat([angles, angles], dim=-1)
    return angles.cos() * rotary.attention_scaling, angles.sin() * rotary.attention_scaling


def _swap_base(rotary: Any, base: float, undo: ExitStack) -> nn.Module:
    config = copy.deepcopy(rotary.config)
    config.rope_parameters["rope_theta"] = base
    rebuilt: nn.Module = type(rotary)(config).to(rotary.inv_freq.device)
    undo.enter_context(
        rotary.register_forward_hook(
            lambda _, args, kwargs, tables: rebuilt(*args, **kwargs), with_kwargs=True
        )
    )
    return rebuilt


def _scale_layer(attention: nn.Module, tables: Tables, undo: ExitStack) -> None:
    def swap(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        dtype = kwargs["position_embeddings"][0].dtype
        cos, sin = (table[:, :, 0].to(dtype) for table in tables(kwargs["position_ids"]))
        return args, {**kwargs, "position_embeddings": (cos, sin)}

    undo.enter_context(attention.register_forward_pre_hook(swap, with_kwargs=True))


def _scale_heads(attention: Any, tables: Tables, undo: ExitStack) -> None:
    """Rotate as the projections return, and make the module's own rotation do nothing.

    Query heads that share a key head turn it by different angles, so each gets its own copy,
    and the cache grows to that of a model without grouped queries.
    """
    if hasattr(attention, "q_norm"):
        raise InputError("scales per head do not work on a model that normalises queries and keys")
    groups, size = attention.num_key_value_groups, attention.head_dim
    current: list[Tensor] = []

    def prepare(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        cos, sin = kwargs["position_embeddings"]
        current[:] = (table.to(cos.dtype) for table in tables(kwargs["position_ids"]))
        identity = torch.ones_like(cos), torch.zeros_like(sin)
        return args, {**kwargs, "position_embeddings": identity}

    def finish(copies: int, rotate: bool, _: nn.Module, args: Any, output: Tensor) -> Tensor:
        heads = output.unflatten(-1, (-1, size)).repeat_interleave(copies, dim=2)
        if rotate:
            cos, sin = current
            real, imaginary = heads.chunk(2, dim=-1)
            heads = heads * cos + torch.cat([-imaginary, real], dim=-1) * sin
        return heads.flatten(2)

    for hook in (
        attention.register_forward_pre_hook(prepare, with_kwargs=True),
        attention.q_proj.register_forward_hook(partial(finish, 1, True)),
        attention.k_proj.register_forward_hook(partial(finish, groups, True)),
        attention.v_proj.register_forward_hook(partial(finish, groups, False)),
        attention.register_forward_hook(lambda *_: current.clear()),
    ):
        undo.enter_context(hook)
    attention.num_key_value_groups = 1
    undo.callback(setattr, attention, "num_key_value_groups", groups)

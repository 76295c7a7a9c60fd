"""MoICE (Lin et al., NeurIPS 2024): each head mixes its attention under several RoPE bases.

Every head is run once per base, as further heads of the same attention call. A router weighs
their outputs before the output projection, which alone with the MLP runs only once.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from posbias.errors import InputError
from posbias.files import atomic, check_format
from posbias.rope.angles import SeveralBases, rotate
from posbias.rope.families import check_heads
from posbias.rope.heads import Inputs, turn_heads
from posbias.rope.hooks import Demands, RopePatch, patching, replace_tables

FORMAT = 1
RATIOS = (1.0, 1.75, 1.8, 1.9, 2.0, 2.25, 2.5)  # to the model's own base
BASES = len(RATIOS)


class Router(nn.Module):
    """One a layer, for all its heads: softmax over the top K of W2 (SiLU(W1 q) · W3 q)."""

    def __init__(self, head_size: int, top_k: int) -> None:
        super().__init__()
        self.w1, self.w3 = (nn.Linear(head_size, BASES, bias=False) for _ in range(2))
        self.w2 = nn.Linear(BASES, BASES, bias=False)
        self.top_k = top_k

    def forward(self, queries: Tensor) -> Tensor:
        """[..., head size] → weights [..., BASES]"""
        queries = queries.float()
        scores = self.w2(nn.functional.silu(self.w1(queries)) * self.w3(queries))
        if self.top_k < BASES:
            dropped = scores.topk(BASES - self.top_k, largest=False).indices
            scores = scores.scatter(-1, dropped, -torch.inf)
        return scores.softmax(dim=-1)


def new_routers(config: Any, *, seed: int, top_k: int = BASES) -> nn.ModuleList:
    config = config.get_text_config()
    head_size = getattr(config, "head_dim", None)
    head_size = head_size or config.hidden_size // config.num_attention_heads
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return nn.ModuleList(Router(head_size, top_k) for _ in range(config.num_hidden_layers))


def save_routers(path: Path, routers: nn.ModuleList) -> None:
    notes = {"format": "pt", "routers_format": str(FORMAT), "top_k": str(routers[0].top_k)}
    with atomic(path) as file:
        file.write(save(routers.state_dict(), notes))


def load_routers(path: Path, config: Any) -> nn.ModuleList:
    try:
        with safe_open(path, "pt") as file:
            notes, names = file.metadata(), file.keys()
            weights = {name: file.get_tensor(name) for name in names}
        version, top_k = int(notes["routers_format"]), int(notes["top_k"])
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path}: not a file of MoICE routers") from None
    check_format(path, version, FORMAT)
    routers = new_routers(config, seed=0, top_k=top_k)
    try:
        routers.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"{path}: these routers are for a model of another shape") from None
    return routers


def moice(model: Any, routers: nn.ModuleList) -> RopePatch:
    def tables(states: Tensor, position_ids: Tensor) -> tuple[Tensor, ...]:
        """Each [batch, tokens, BASES, 1, head size]; they reach `turn` in the stock ones' place."""
        return tuple(table.transpose(1, 2)[:, :, :, None] for table in bases(states, position_ids))

    check_heads(model.config)
    with patching(model, Demands(cache_copies=BASES)) as undo:
        decoder = model.get_decoder()
        bases = SeveralBases(decoder.rotary_emb, RATIOS)
        replace_tables(decoder, tables, undo)
        for layer, router in zip(decoder.layers, routers, strict=True):
            _route(layer.self_attn, router.to(next(layer.parameters()).device), undo)
        return RopePatch(undo.pop_all())


def _route(attention: Any, router: nn.Module, undo: ExitStack) -> None:
    # With the base as the slower index, grouped queries still find their own keys.
    weights: list[Tensor] = []

    def turn(queries: Tensor, keys: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        weights[:] = [router(queries)]  # [batch, tokens, heads, BASES]
        cos, sin = inputs["position_embeddings"]
        return rotate(queries[:, :, None], cos, sin), rotate(keys[:, :, None], cos, sin)

    def mix(_: nn.Module, args: tuple[Tensor]) -> Tensor:
        outputs = args[0].unflatten(-1, (BASES, -1, attention.head_dim))
        shares = weights.pop().transpose(2, 3)[..., None].to(outputs.dtype)
        return (shares * outputs).sum(dim=2).flatten(2)

    turn_heads(attention, turn, lambda values: values.repeat(1, 1, BASES, 1), undo, BASES)
    undo.enter_context(attention.o_proj.register_forward_pre_hook(mix))

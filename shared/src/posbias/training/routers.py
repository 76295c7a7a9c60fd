"""Training MoICE's routers, with the model frozen."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from posbias.rope.moice import BASES, moice, new_routers
from posbias.training.examples import IGNORED, Example
from posbias.training.recipe import Recipe
from posbias.training.trainer import train

BALANCE_WEIGHT = 0.3


def train_routers(
    model: Any,
    examples: Sequence[Example],
    recipe: Recipe,
    folder: Path,
    *,
    seed: int,
    top_k: int = BASES,
) -> tuple[nn.ModuleList, list[float]]:
    """The routers, and each step's loss."""
    routers = new_routers(model.config, seed=seed, top_k=top_k)
    with moice(model.requires_grad_(False), routers):
        losses = train(RouterStudent(model, routers), examples, recipe, folder, seed=seed)
    return routers, losses


class RouterStudent(nn.Module):
    def __init__(self, model: Any, routers: nn.ModuleList) -> None:
        super().__init__()
        self.routers = routers
        self._run = model.__call__  # not a submodule, so checkpoints leave its weights out

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor, **step: Any
    ) -> dict[str, Tensor]:
        weights: list[Tensor] = []
        with ExitStack() as hooks:
            for router in self.routers:
                hooks.enter_context(router.register_forward_hook(lambda *c: weights.append(c[2])))
            output = self._run(input_ids, attention_mask=attention_mask, use_cache=False)
        asked = labels[:, 1:] != IGNORED
        nats = nn.functional.cross_entropy(
            output.logits[:, :-1][asked].float(), labels[:, 1:][asked], reduction="sum"
        )
        balance = (imbalance(weights, attention_mask) * asked.sum(dim=1)).sum()
        return {"loss": (nats + BALANCE_WEIGHT * balance) / step["num_items_in_batch"]}


def imbalance(weights: list[Tensor], mask: Tensor) -> Tensor:
    """[batch]: BASES · Σ (how often a base is chosen) · (its mean weight), averaged over layers.

    It is taken within each example, so that accumulation changes nothing. When all bases are
    chosen it is the constant BASES.
    """
    stacked = torch.stack(weights)  # [layers, batch, tokens, heads, BASES]
    share = (mask / mask.sum(dim=1, keepdim=True))[..., None]
    chosen, mean = ((x.mean(dim=3) * share).sum(dim=2) for x in ((stacked > 0).float(), stacked))
    return BASES * (chosen * mean).sum(dim=-1).mean(dim=0)

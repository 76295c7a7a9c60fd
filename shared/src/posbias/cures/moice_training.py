"""Training MoICE's routers, with the model frozen."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from posbias.cures.moice_hooks import BASES, moice, new_routers
from posbias.errors import InputError
from posbias.models.prefill import padded
from posbias.training.arguments import training_arguments
from posbias.training.objective import Example, Forward, Objective
from posbias.training.recipe import Recipe
from posbias.training.trainer import StepTrainer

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
    if any(weight.device.index for weight in model.parameters()):  # Trainer moves routers to 0
        raise InputError("MoICE's routers train only with the whole model on the first visible GPU")
    routers = new_routers(model.config, seed=seed, top_k=top_k)
    # The model keeps its own precision, so nothing is cast.
    arguments = training_arguments(recipe, len(examples), folder, model.device, seed=seed, dtype="")
    with moice(model.requires_grad_(False), routers):
        student, head = _Routed(model, routers), model.get_output_embeddings()
        return routers, StepTrainer(student, head, _Balanced(routers), examples, arguments).run()


class _Routed(nn.Module):
    def __init__(self, model: Any, routers: nn.ModuleList) -> None:
        super().__init__()
        self.routers = routers
        self._run = model.__call__  # not a submodule, so checkpoints leave its weights out

    def forward(self, **inputs: Any) -> Any:
        return self._run(**inputs)


class _Balanced(Objective[Example]):
    def __init__(self, routers: nn.ModuleList) -> None:
        self._routers = routers

    def losses(self, forward: Forward, examples: Sequence[Example]) -> Tensor:
        weights: list[Tensor] = []
        with ExitStack() as hooks:
            for router in self._routers:
                hooks.enter_context(router.register_forward_hook(lambda *c: weights.append(c[2])))
            nats = super().losses(forward, examples)
        _, mask = padded([(e.prompt + e.response)[:-1] for e in examples], "right", nats.device)
        tokens = nats.new_tensor([len(example.response) for example in examples])
        return nats + BALANCE_WEIGHT * imbalance(weights, mask) * tokens


def imbalance(weights: list[Tensor], mask: Tensor) -> Tensor:
    """[batch]: BASES · Σ (how often a base is chosen) · (its mean weight), averaged over layers.

    It is taken within each example, so that accumulation changes nothing. When all bases are
    chosen it is the constant BASES.
    """
    stacked = torch.stack(weights)  # [layers, batch, tokens, heads, BASES]
    share = (mask / mask.sum(dim=1, keepdim=True))[..., None]
    chosen, mean = ((x.mean(dim=3) * share).sum(dim=2) for x in ((stacked > 0).float(), stacked))
    return BASES * (chosen * mean).sum(dim=-1).mean(dim=0)

"""MoICE (Lin et al., NeurIPS 2024): each head mixes its attention under several RoPE bases.

Every head is run once per base, as further heads of the same attention call. A router weighs
their outputs before the output projection, which alone with the MLP runs only once.
The routers are trained with the model frozen. This is all of MoICE that needs torch.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from posbias.errors import InputError
from posbias.files import atomic, check_format
from posbias.models.prefill import padded
from posbias.rope.angles import SeveralBases, rotate
from posbias.rope.families import check_heads
from posbias.rope.heads import Inputs, turn_heads
from posbias.rope.patch import Demands, RopePatch, patching, replace_tables
from posbias.training.objective import Example, Forward, Objective
from posbias.training.recipe import Recipe
from posbias.training.trainer import StepTrainer, training_arguments

FORMAT = 1
RATIOS = (1.0, 1.75, 1.8, 1.9, 2.0, 2.25, 2.5)  # to the model's own base
BASES = len(RATIOS)
BALANCE_WEIGHT = 0.3  # in the routers' loss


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


def new_routers(config: PreTrainedConfig, *, seed: int, top_k: int = BASES) -> nn.ModuleList:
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


def load_routers(path: Path, config: PreTrainedConfig) -> nn.ModuleList:
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata()
            names = file.keys()
            weights = {name: file.get_tensor(name) for name in names}
        version = int(notes["routers_format"])
        top_k = int(notes["top_k"])
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path}: not a file of MoICE routers") from None
    check_format(path, version, FORMAT)
    routers = new_routers(config, seed=0, top_k=top_k)
    try:
        routers.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"{path}: these routers are for a model of another shape") from None
    return routers


def moice(model: PreTrainedModel, routers: nn.ModuleList) -> RopePatch:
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
        return undo.pop_all()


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


def train_routers(
    model: PreTrainedModel,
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
        student = _Routed(model, routers)
        head = model.get_output_embeddings()
        return routers, StepTrainer(student, head, _Balanced(routers), examples, arguments).run()


class _Routed(nn.Module):
    def __init__(self, model: PreTrainedModel, routers: nn.ModuleList) -> None:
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

"""Reading a batch of prompts into one left-padded cache, ready to be continued together."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from posbias.errors import InputError
from posbias.models.interface import NOT_FINITE
from posbias.models.patches import reads_alone

# Shortcuts that change no result on these families, and are not taken on others.
LIKE_LLAMA = ("llama", "mistral", "qwen2", "qwen3")
# These multiply their input by the mask, which must then cover the new tokens alone.
WITHOUT_ATTENTION = ("mamba", "mamba2", "falcon_mamba")


@dataclass
class Batch:
    model: PreTrainedModel
    mask: Tensor  # [rows, tokens read]; 0 is padding
    prompts: list[int]  # which of the prompts each row holds
    cache: Any = None

    def read(self, ids: Tensor, last_only: bool = True) -> Tensor:
        """Read `ids`, which `mask` already covers. Gives logits [rows, tokens, vocabulary]."""
        positions = (self.mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        is_recurrent = self.model.config.model_type in WITHOUT_ATTENTION
        with _skipping_top_mlp(self.model) if last_only else nullcontext():
            output = self.model(
                input_ids=ids,
                attention_mask=self.mask[:, -ids.shape[1] :] if is_recurrent else self.mask,
                position_ids=positions,
                cache=self.cache,
                use_cache=True,
                logits_to_keep=int(last_only),
            )
        if "cache" not in output:
            family = self.model.config.model_type
            raise InputError(f"{family} models are not supported, since they return no cache")
        self.cache = output.cache
        check_finite(output.logits)
        return output.logits.float()

    def extend(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        self.mask = torch.cat([self.mask, torch.ones_like(ids) if mask is None else mask], dim=1)
        return self.read(ids, last_only=False)

    def keep(self, rows: list[int]) -> None:
        """Rows from the end take the places of those that go, so that few have to move."""
        staying = set(rows)
        from_the_end = [row for row in rows if row >= len(staying)]
        rows = [row if row in staying else from_the_end.pop() for row in range(len(staying))]
        chosen = torch.tensor(rows, device=self.mask.device)
        self.mask = self.mask[chosen]
        self.prompts = [self.prompts[row] for row in rows]
        self.cache.reorder_cache(chosen)


def check_finite(logits: Tensor) -> None:
    if not torch.stack(logits.aminmax()).isfinite().all():
        raise InputError(NOT_FINITE)


def _skipping_top_mlp(model: PreTrainedModel) -> AbstractContextManager[object]:
    """Its output reaches no key or value, so only the last token needs it."""
    if model.config.model_type not in LIKE_LLAMA or reads_alone(model):
        return nullcontext()
    mlp = model.get_decoder().layers[-1].mlp
    return mlp.register_forward_pre_hook(lambda _, states: states[0][:, -1:])


def padded(rows: list[list[int]], side: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids and their mask, each [rows, longest]."""

    def stack(tensors: list[Tensor]) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_side=side).to(device)

    ids = [torch.tensor(row, dtype=torch.long) for row in rows]
    return stack(ids), stack([torch.ones_like(row) for row in ids])


def plain_prefill(model: PreTrainedModel, prompts: list[list[int]]) -> tuple[Batch, Tensor]:
    """The batch, and the logits after each prompt: [rows, vocabulary]."""
    ids, mask = padded(prompts, "left", model.device)
    batch = Batch(model, mask, list(range(len(prompts))))
    return batch, batch.read(ids)[:, -1]

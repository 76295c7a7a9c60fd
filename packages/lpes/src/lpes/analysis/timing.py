"""The time that each method takes to answer one prompt."""

import time
from collections.abc import Mapping
from contextlib import nullcontext

import torch
from transformers import PreTrainedModel

from posbias.models.subject import Install


@torch.inference_mode()
def time_methods(
    model: PreTrainedModel,
    ids: list[int],
    new_tokens: int,
    methods: Mapping[str, Install | None],
    turn: int,
) -> dict[str, float]:
    """Seconds of transformers' own `generate`, for the same number of new tokens under each.

    `turn` says who goes first, so that over several prompts no method profits from its place.
    """
    names, seconds = list(methods), {}
    tokens = torch.tensor([ids], device=model.device)
    for name in (names[(turn + n) % len(names)] for n in range(len(names))):
        install = methods[name]
        with install(model) if install else nullcontext():
            started = time.perf_counter()
            model.generate(  # type: ignore[operator]
                tokens,
                attention_mask=torch.ones_like(tokens),
                max_new_tokens=new_tokens,
                do_sample=False,
                eos_token_id=None,
                pad_token_id=0,
            ).cpu()  # waits for the device
            seconds[name] = time.perf_counter() - started
    return {name: seconds[name] for name in names}

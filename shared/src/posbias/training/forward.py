"""A pass that takes logits only where a response token is predicted."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from posbias.backends.prefill import padded
from posbias.training.objective import Example


def response_logits(model: Any, head: nn.Module, examples: Sequence[Example]) -> list[Tensor]:
    """Each [response tokens, vocabulary], in float32. `head` is the model's output layer.

    `model` may be wrapped for several ranks, so it is called whole and a hook does the choosing.
    Padding is on the right, where a causal model needs no mask for it.
    """
    device = next(head.parameters()).device
    ids, _ = padded([(e.prompt + e.response)[:-1] for e in examples], "right", device)
    lengths = [len(example.response) for example in examples]
    rows = torch.arange(len(examples)).repeat_interleave(torch.tensor(lengths))
    places = torch.cat([torch.arange(len(e.response)) + len(e.prompt) - 1 for e in examples])
    with head.register_forward_pre_hook(lambda _, states: states[0][None, rows, places]):
        logits = model(input_ids=ids, use_cache=False).logits
    return list(logits[0].float().split(lengths))

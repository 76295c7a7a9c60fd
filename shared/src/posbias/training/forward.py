"""A pass that takes logits only where a response token is predicted."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from posbias.models.prefill import padded
from posbias.training.objective import Example
from posbias.training.packing import can_pack, pack


def response_logits(
    model: nn.Module,
    head: nn.Module,
    examples: Sequence[Example],
    packed_for: PreTrainedConfig | None = None,
) -> list[Tensor]:
    """Each [response tokens, vocabulary], in float32. `head` is the model's output layer.

    `model` may be wrapped for several ranks, so it is called whole and a hook does the choosing.
    Padding is on the right, where a causal model needs no mask for it. With the model's config
    as `packed_for`, examples share rows if its family allows.
    """
    # ZeRO-3 may keep the weights on the host until a layer runs, and its engine knows the GPU.
    device = getattr(model, "device", None) or next(head.parameters()).device
    sequences = [example.inputs for example in examples]
    starts, more = [(row, 0) for row in range(len(examples))], {}
    if packed_for and can_pack(packed_for):
        flash = "flash" in packed_for._attn_implementation
        sequences, positions, starts = pack(sequences, one_row=flash)
        more["position_ids"], _ = padded(positions, "right", device)
    ids, _ = padded(sequences, "right", device)

    lengths = [len(example.response) for example in examples]
    rows = torch.from_numpy(np.repeat([row for row, _ in starts], lengths))
    firsts = (column + len(e.prompt) - 1 for (_, column), e in zip(starts, examples, strict=True))
    places = torch.tensor([f + n for f, k in zip(firsts, lengths, strict=True) for n in range(k)])
    with head.register_forward_pre_hook(lambda _, states: states[0][None, rows, places]):
        logits = model(input_ids=ids, use_cache=False, **more).logits
    return list(logits[0].float().split(lengths))

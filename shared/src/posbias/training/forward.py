"""A pass that takes logits only where a response token is predicted.

Examples may share a row, told apart by position ids that start again at 0. transformers turns such
ids into a block mask under SDPA, and into sequence boundaries under flash attention. It does so
only with no attention mask and no cache, and flash attention does so only for a single row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from posbias.models.prefill import LIKE_LLAMA, padded
from posbias.training.objective import Example

# SDPA also pays for the pairs that its mask rules out, so its rows are kept short.
ROW_TOKENS = 128


class Layout(NamedTuple):
    ids: list[list[int]]
    positions: list[list[int]]
    starts: list[tuple[int, int]]  # each sequence's row and column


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
    starts = [(row, 0) for row in range(len(examples))]
    more = {}
    # Other families may ignore the ids, and let a sequence read the one before it.
    if packed_for and packed_for.model_type in LIKE_LLAMA:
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


def pack(sequences: Sequence[list[int]], *, one_row: bool) -> Layout:
    """The longest first, each into the emptiest row, so that the rows end nearly level."""
    lengths = list(map(len, sequences))
    rows = 1 if one_row else max(1, sum(lengths) // max(ROW_TOKENS, *lengths))
    layout = Layout([[] for _ in range(rows)], [[] for _ in range(rows)], [(0, 0)] * len(lengths))
    for number in sorted(range(len(lengths)), key=lambda n: -lengths[n]):
        row = min(range(rows), key=lambda row: len(layout.ids[row]))
        layout.starts[number] = row, len(layout.ids[row])
        layout.ids[row] += sequences[number]
        layout.positions[row] += range(lengths[number])
    return layout

"""Several sequences in a row, told apart by position ids that start again at 0.

transformers turns such ids into a block mask under SDPA, and into sequence boundaries under
flash attention. It does so only with no attention mask and no cache, and flash attention does
so only for a single row.
"""

from collections.abc import Sequence
from typing import NamedTuple

from transformers import PreTrainedConfig

from posbias.models.prefill import LIKE_LLAMA

# SDPA also pays for the pairs that its mask rules out, so its rows are kept short.
ROW_TOKENS = 128


class Layout(NamedTuple):
    ids: list[list[int]]
    positions: list[list[int]]
    starts: list[tuple[int, int]]  # each sequence's row and column


def can_pack(config: PreTrainedConfig) -> bool:
    """Other families may ignore the ids, and let a sequence read the one before it."""
    return config.model_type in LIKE_LLAMA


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

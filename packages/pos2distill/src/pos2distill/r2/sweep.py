"""Exact match on multi-hop questions, by the placement of their hops."""

from itertools import islice
from pathlib import Path
from typing import Any

import torch

from pos2distill.r2.prompts import is_right
from pos2distill.r2.settings import HopSweep, placement_name
from pos2distill.r2.trials import HopTrials
from posbias.backends.opening import on_demand
from posbias.errors import InputError


def run_hop_sweep(
    task: HopSweep, folder: Path, device: torch.device, backend: str = "transformers"
) -> dict[str, Any]:
    """`correct` has a "1" or "0" for each question, by placement. Run it again to resume."""
    trials, placements = HopTrials(task, folder), task.placements or (None,)
    if not (questions := list(islice(trials.questions("test", seed=0), task.limit))):
        raise InputError(f"{task.data}: none of its questions fits and is in the test split")
    asked = [(question, placement) for question in questions for placement in placements]
    with on_demand(task, backend, device, chat=trials.encoder.chat) as opened:
        chains = trials.answer(asked, opened)
    marks = "".join(str(int(is_right(asked[chain.index][0], chain.text))) for chain in chains)
    return {
        "correct": {
            placement_name(p): marks[n :: len(placements)] for n, p in enumerate(placements)
        },
        "groups": [question.group for question in questions],
        "ran_out_of_tokens": sum(chain.ran_out for chain in chains),
        "skipped": dict(trials.skipped),
    }

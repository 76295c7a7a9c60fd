"""The model of a benchmark's run."""

from typing import Any

import torch

from posbias.backends.loading import load_model, load_tokenizer
from posbias.experiments.runs import Task
from posbias.rope.patch import patch_rope


def scaled_model(task: Task, device: torch.device) -> tuple[Any, Any]:
    """With its tokenizer, and under its search's scales if it has a search."""
    settings = task.settings
    model = load_model(settings.model, settings.revision, device, settings.dtype)
    if settings.search:
        patch_rope(model, scales=task.needs[0].result["scales"])
    return model, load_tokenizer(settings.model, settings.revision)

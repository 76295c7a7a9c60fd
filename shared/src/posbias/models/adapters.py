"""A PEFT adapter, merged into its base."""

import warnings
from pathlib import Path

from safetensors import SafetensorError, safe_open
from transformers import PreTrainedModel

from posbias.errors import InputError
from posbias.models.identity import ADAPTER_WEIGHTS


def adapted_names(folder: str) -> set[str]:
    try:
        with safe_open(Path(folder, ADAPTER_WEIGHTS), "pt") as file:
            return set(file.keys())
    except SafetensorError as error:
        raise InputError(f"{Path(folder, ADAPTER_WEIGHTS)}: cannot be loaded: {error}") from None


def merged(base: PreTrainedModel, folder: str) -> PreTrainedModel:
    from peft import PeftModel, get_peft_model_state_dict

    try:
        with warnings.catch_warnings(action="ignore"):
            adapted = PeftModel.from_pretrained(base, folder, torch_device="cpu")
        if adapted.active_peft_config.is_prompt_learning:
            raise ValueError("it holds a learnt prompt, which cannot be merged into weights")
        # PEFT only warns of these, and would give the base model's answers in the adapter's name.
        needed = set(get_peft_model_state_dict(adapted, save_embedding_layers=False))
        if lacking := sorted(needed - adapted_names(folder)):
            raise ValueError(f"it has no {lacking[0]}")
        return adapted.merge_and_unload(safe_merge=True).requires_grad_()
    except (ValueError, RuntimeError, LookupError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{folder}: the adapter does not fit its base: {cause}") from None

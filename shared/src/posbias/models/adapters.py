"""A PEFT adapter, merged into its base."""

import warnings
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import nn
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
        _untie_if_adapted(base)
        return adapted.merge_and_unload(safe_merge=True).requires_grad_()
    except (ValueError, RuntimeError, LookupError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{folder}: the adapter does not fit its base: {cause}") from None


def _untie_if_adapted(model: PreTrainedModel) -> None:
    """Merging into a weight that the output layer and the embeddings share would change both."""
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    embeddings, head = (getattr(layer, "base_layer", layer) for layer in layers)
    is_adapted = any(hasattr(layer, "base_layer") for layer in layers)
    if is_adapted and head.weight is embeddings.weight:
        head.weight = nn.Parameter(head.get_parameter("weight").detach().clone())
        model.config.tie_word_embeddings = False
        model.config.get_text_config().tie_word_embeddings = False

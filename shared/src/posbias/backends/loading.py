"""Models and tokenizers by name: safetensors only, and never remote code."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from posbias.backends.identity import TINY, hub_commit
from posbias.backends.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.errors import InputError


def load_config(model: str, revision: str | None = None) -> Any:
    if model.startswith(TINY):
        return tiny_config(model.removeprefix(TINY))
    return _pretrained(transformers.AutoConfig, model, revision)


def load_tokenizer(model: str, revision: str | None = None) -> Any:
    if model.startswith(TINY):
        return tiny_tokenizer()
    return _pretrained(transformers.AutoTokenizer, model, revision)


def load_model(model: str, revision: str | None, device: torch.device | None, dtype: str) -> Any:
    """With no device it stays on the CPU, or is split over the ranks under ZeRO-3."""
    if model.startswith(TINY):
        return tiny_model(model.removeprefix(TINY), dtype=dtype).to(device)
    loaded, report = _pretrained(
        transformers.AutoModelForCausalLM,
        model,
        revision,
        dtype=dtype,
        device_map=device,
        use_safetensors=True,
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{model}: {len(missing)} weights are missing, such as {missing[0]}")
    return loaded.eval()


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"the device {name!r} is not available; try cpu, cuda or mps") from None


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def choose_dtype(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float32"


def _pretrained(kind: Any, model: str, revision: str | None, **options: Any) -> Any:
    transformers.logging.disable_progress_bar()
    if not Path(model).is_dir():
        options["revision"] = hub_commit(model, revision)
    try:
        return kind.from_pretrained(model, trust_remote_code=False, **options)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{model}: cannot be loaded: {cause}") from None

"""Models and tokenizers by name: safetensors only, and never remote code."""

import gc
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import generate_merges

from posbias.errors import InputError
from posbias.models.adapters import adapted_names, merged
from posbias.models.cpu import computing_dtype
from posbias.models.identity import (
    TINY,
    base_of,
    hub_commit,
    is_adapter,
    refuse_gguf,
    weights_commit,
)
from posbias.models.prefill import check_finite
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer

MOST_OF_A_GPU = 0.7  # for weights and one prompt's cache; activations need the rest
# transformers would fetch compiled kernels from the Hub: on a GPU, or if config.json names one.
OWN_LAYERS = {"attn_implementation": None, "experts_implementation": None}
OWN_KERNELS = {"use_kernels": False, **OWN_LAYERS}


def load_config(model: str, revision: str | None = None) -> PreTrainedConfig:
    """Of the language model, also where that is part of a multimodal one."""
    model, revision = base_of(model, revision)
    if model.startswith(TINY):
        return tiny_config(model.removeprefix(TINY))
    return _pretrained(transformers.AutoConfig, model, revision, **OWN_LAYERS).get_text_config()


def load_tokenizer(model: str, revision: str | None = None) -> PreTrainedTokenizerBase:
    if not Path(model, "tokenizer_config.json").is_file():  # an adapter may bring its own
        model, revision = base_of(model, revision)
    if model.startswith(TINY):
        return tiny_tokenizer()
    # Or Mistral's prompts would depend on whether the package mistral-common is installed.
    tokenizer = _pretrained(transformers.AutoTokenizer, model, revision, mistral_format=False)
    if was_converted(tokenizer):
        _order_merges_by_score(tokenizer)
    return tokenizer


def was_converted(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Whether it came only as SentencePiece's `tokenizer.model`."""
    file = Path(getattr(tokenizer, "vocab_file", None) or "")
    return (
        file.suffix == ".model"
        and hasattr(tokenizer, "backend_tokenizer")
        and not file.with_name("tokenizer.json").exists()
    )


def _order_merges_by_score(tokenizer: PreTrainedTokenizerBase) -> None:
    """transformers orders them by id, which splits the words after a double space wrongly."""
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    if state["model"]["type"] != "BPE":
        return
    try:
        pieces = SentencePieceProcessor(model_file=tokenizer.vocab_file)
    except (OSError, RuntimeError):  # tiktoken's files have the same name
        return
    vocab = state["model"]["vocab"]
    scores = {piece: pieces.get_score(n) for piece, n in vocab.items() if n < len(pieces)}
    state["model"]["merges"] = generate_merges(vocab, scores)
    tokenizer.backend_tokenizer.model = Tokenizer.from_str(json.dumps(state)).model


def load_model(
    model: str,
    revision: str | None,
    device: torch.device | None,
    dtype: str,
    cache_bytes: float = 0,
) -> Any:
    """With no device it stays on the CPU, or is split over the ranks under ZeRO-3.

    `cache_bytes` must fit beside the weights.
    """
    dtype = computing_dtype(dtype, device, lambda: count_weights(load_config(model, revision)))
    if is_adapter(model):
        base = base_of(model, revision)
        multimodal = any(".language_model." in name for name in adapted_names(model))
        loaded = merged(_load_weights(*base, device, dtype, cache_bytes, multimodal), model)
    else:
        loaded = _load_weights(model, revision, device, dtype, cache_bytes)
    if dtype == "float16":  # for all that read its logits, and before any soft cap hides it
        loaded.get_output_embeddings().register_forward_hook(_refuse_overflow)
    return loaded.eval()


def _load_weights(
    model: str,
    revision: str | None,
    device: torch.device | None,
    dtype: str,
    cache_bytes: float,
    multimodal: bool = False,
) -> PreTrainedModel:
    """Unless `multimodal`, just the language model, wherever transformers can load that alone."""
    if model.startswith(TINY):
        return tiny_model(model.removeprefix(TINY), dtype=dtype).to(device)
    family = type(_pretrained(transformers.AutoConfig, model, revision))
    multimodal = multimodal or family not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    multimodal = multimodal and family in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    kind: type = transformers.AutoModelForCausalLM
    if multimodal:
        kind = transformers.AutoModelForImageTextToText
    placement = _placement(model, revision, device, dtype, cache_bytes)
    return _with_all_weights(kind, model, revision, dtype=dtype, device_map=placement)


def load_classifier(model: str, revision: str | None, device: torch.device) -> PreTrainedModel:
    """A model that scores a text, such as a cross-encoder."""
    kind = transformers.AutoModelForSequenceClassification
    return _with_all_weights(kind, model, revision, dtype="float32").to(device).eval()


def _with_all_weights(
    kind: type, model: str, revision: str | None, **options: object
) -> PreTrainedModel:
    """transformers would fill missing weights with random numbers."""
    if not Path(model).is_dir():
        revision = weights_commit(model, revision)
    options |= OWN_KERNELS
    loaded, report = _pretrained(
        kind, model, revision, use_safetensors=True, output_loading_info=True, **options
    )
    if missing := report["missing_keys"]:
        raise InputError(f"{model}: {len(missing)} weights are missing, such as {min(missing)}")
    return loaded


def count_weights(config: PreTrainedConfig) -> int:
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    kind: Any = transformers.AutoModelForCausalLM if causal else transformers.AutoModel
    with torch.device("meta"):
        return kind.from_config(config).num_parameters()


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        torch.empty(0, device=name)
        return torch.device(name)  # with no index unless one was named
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"the device {name!r} is not available; try cpu, cuda or mps") from None


def free_gpus() -> None:
    """Give back what torch keeps for reuse, which other processes count as taken."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def choose_dtype(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float32"


def _refuse_overflow(head: torch.nn.Module, _: object, logits: torch.Tensor) -> None:
    if not head.training:
        check_finite(logits)


def _placement(
    model: str, revision: str | None, device: torch.device | None, dtype: str, cache_bytes: float
) -> torch.device | str | None:
    """A model too large for one GPU, with its cache, is spread over all, unless one was named."""
    if device != torch.device("cuda") or torch.cuda.device_count() < 2:
        return device
    size = count_weights(load_config(model, revision)) * getattr(torch, dtype).itemsize
    size += cache_bytes
    return "auto" if size > MOST_OF_A_GPU * torch.cuda.mem_get_info()[1] else device


def _pretrained(kind: Any, model: str, revision: str | None, **options: Any) -> Any:
    transformers.logging.disable_progress_bar()
    refuse_gguf(model)
    if not Path(model).is_dir():
        options["revision"] = hub_commit(model, revision)
    try:
        return kind.from_pretrained(model, trust_remote_code=False, **options)
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # each library that reads a damaged file has exceptions of its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if isinstance(error, SafetensorError):
            cause = f"its weights are damaged ({cause}). Delete it, and fetch or train it again"
        raise InputError(f"{model}: cannot be loaded: {cause}") from None

"""How vLLM is started, for a batch of prompts or as a server."""

import os
from importlib.util import find_spec
from math import gcd, log2
from pathlib import Path
from typing import Any

import torch

from posbias.errors import InputError
from posbias.models.identity import TINY, hub_commit, is_adapter, weights_commit
from posbias.models.interface import Source
from posbias.models.loading import load_config
from posbias.rope.families import check_family

WORKER = "posbias.models.vllm.worker.ScaledWorker"


def require_vllm() -> None:
    if not find_spec("vllm"):
        raise InputError("vLLM is not installed; install the extra `vllm`")
    if not torch.cuda.is_available() and os.environ.get("VLLM_TARGET_DEVICE") != "cpu":
        raise InputError("vLLM needs a CUDA device, and none is visible")
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    # Asking for a device has started CUDA's driver, which does not survive vLLM's usual fork.
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")


def engine_options(source: Source, *, scaled: bool) -> dict[str, Any]:
    """Over as many of the visible GPUs as divide the heads; a power of two, for the vocabulary."""
    if source.model.startswith(TINY):
        raise InputError(f"{source.model}: vLLM loads only folders and models of the Hub")
    if is_adapter(source.model):
        raise InputError(f"{source.model}: vLLM takes no adapter here; give the merged model")
    config = load_config(source.model, source.revision)
    gpus = torch.cuda.device_count()
    options: dict[str, object] = {
        "model": source.model,
        "dtype": source.dtype,
        "load_format": "safetensors",
        # Some of Mistral's folders also hold the model in a format of its own.
        "config_format": "hf",
        "tokenizer_mode": "hf",
        "generation_config": "vllm",  # or the checkpoint's penalty and temperature would apply
        "tensor_parallel_size": gcd(config.num_attention_heads, 2 ** int(log2(max(1, gpus)))),
        "enable_prefix_caching": True,
        "max_model_len": -1,  # the model's own, or as much of it as fits
    }
    if not Path(source.model).is_dir():
        options["revision"] = weights_commit(source.model, source.revision)
        options["tokenizer_revision"] = hub_commit(source.model, source.revision)
    if scaled:
        check_family(config)
        # Only this implementation hands cos and sin to each layer, where a hook can reach them.
        options |= {"model_impl": "transformers", "worker_cls": WORKER}
        # The compile cache ignores the worker, and would serve a graph that has no hooks.
        options["additional_config"] = {"posbias_rope_scales": True}
    return options

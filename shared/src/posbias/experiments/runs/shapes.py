"""The size of a model and of its cache, found with neither the network nor torch.

So every node of a cluster finds the same.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from posbias.evaluation.work import Work
from posbias.files import read_json
from posbias.models.identity import TINY

UNKNOWN_WEIGHTS = 8e9
UNKNOWN_CONTEXT = 32_768
MADE_ON_THE_SPOT = 1e6
WIDTH_A_LAYER = 128  # as in Llama 2
SHARED_PREFIX_COPIES = 3


class CacheShape(NamedTuple):
    layers: float
    width: float  # of all query heads together
    key_width: float  # of all key heads; less than `width` under grouped queries
    context: int = UNKNOWN_CONTEXT


# The models of the scale `paper`.
KNOWN = {
    "vicuna-7b-v1.5": CacheShape(32, 4096, 4096, 4096),
    "vicuna-13b-v1.5-16k": CacheShape(40, 5120, 5120, 16_384),
    "StableBeluga-7B": CacheShape(32, 4096, 4096, 4096),
    "Llama-2-7b-chat-hf": CacheShape(32, 4096, 4096, 4096),
    "Llama-2-13b-chat-hf": CacheShape(40, 5120, 5120, 4096),
    "Llama-2-70b-chat-hf": CacheShape(80, 8192, 1024, 4096),
    "Meta-Llama-3-8B-Instruct": CacheShape(32, 4096, 1024, 8192),
    "Llama-3.1-8B-Instruct": CacheShape(32, 4096, 1024, 131_072),
    "Mistral-7B-Instruct-v0.3": CacheShape(32, 4096, 1024, 32_768),
    "zephyr-7b-beta": CacheShape(32, 4096, 1024, 32_768),
    "Qwen1.5-7B-Chat": CacheShape(32, 4096, 4096, 32_768),
    "Qwen2.5-3B-Instruct": CacheShape(36, 2048, 256, 32_768),
    "Qwen2.5-7B-Instruct": CacheShape(28, 3584, 512, 32_768),
    "Qwen2.5-14B-Instruct": CacheShape(48, 5120, 1024, 32_768),
    "Qwen2.5-32B-Instruct": CacheShape(64, 5120, 1024, 32_768),
}


def weights_of(model: str | None) -> float:
    """The number of parameters, from a folder's files or else from the name."""
    if model is None or model.startswith(TINY):
        return MADE_ON_THE_SPOT
    if files := list(Path(model).glob("*.safetensors")):
        return sum(file.stat().st_size for file in files) / 2
    sizes = re.findall(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([bm])(?![a-z])", model.lower())
    counts = (int(n or 1) * float(size) * (1e9 if unit == "b" else 1e6) for n, size, unit in sizes)
    return max(counts, default=UNKNOWN_WEIGHTS)


@cache
def cache_shape(model: str | None) -> CacheShape:
    """An unknown model is taken for a Llama 2 of its size, whose cache is large."""
    if model and (shape := _from_config(Path(model, "config.json")) or KNOWN.get(Path(model).name)):
        return shape
    # weights = 12 · layers · width²
    layers = (weights_of(model) / 12 / WIDTH_A_LAYER**2) ** (1 / 3)
    width = WIDTH_A_LAYER * layers
    return CacheShape(layers, width, width)


def _from_config(path: Path) -> CacheShape | None:
    """None if it cannot be read. Loading the model then names the cause, for its own runs alone."""
    try:
        config = read_json(path)
        config = config.get("text_config") or config
        heads = config["num_attention_heads"]
        head_size = config.get("head_dim") or config["hidden_size"] // heads
        return CacheShape(
            layers=int(config["num_hidden_layers"]),
            width=int(heads) * int(head_size),
            key_width=int(config.get("num_key_value_heads") or heads) * int(head_size),
            context=int(config.get("max_position_embeddings") or UNKNOWN_CONTEXT),
        )
    except (OSError, ValueError, ArithmeticError, AttributeError, KeyError, TypeError):
        return None


def cache_bytes(work: Work) -> float:
    """The keys and values of the longest prompt, in 16 bits. A batch shrinks to that one prompt.

    Ms-PoE gives each query head a key of its own, and a shared prefix is held several times.
    """
    shape = cache_shape(work.model)
    copies = max(work.cache_copies, SHARED_PREFIX_COPIES)
    width = max(shape.width, copies * shape.key_width)
    return 2 * 2 * shape.layers * width * min(work.longest, shape.context)

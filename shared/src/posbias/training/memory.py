"""How many examples of a training fit one pass, estimated from the model's shape."""

from collections.abc import Sequence

import torch
from transformers import PreTrainedConfig

from posbias.models.loading import count_weights
from posbias.training.objective import Example
from posbias.training.ranks import rank_count
from posbias.training.recipe import Recipe

USABLE = 0.75  # of the memory; the rest is for buffers, fragments and this estimate's errors
HOST_PASS_BYTES = 3 << 30  # without a GPU. A larger pass is no faster for each token
LOGIT_COPIES = 6  # in float32: the student's, the teacher's, their softmaxes and the gradients


def fitting_sizes(
    recipe: Recipe, config: PreTrainedConfig, dtype: str, examples: Sequence[Example], memory: float
) -> list[int]:
    """The divisors of a rank's share of the batch that fit, the largest first. One always does.

    `memory` is the GPU's, or 0 without one.
    """
    size = getattr(torch, dtype).itemsize
    free = USABLE * memory - count_weights(config) * _bytes_a_parameter(recipe, size)
    free = free if memory else HOST_PASS_BYTES
    tokens = max(len(example.inputs) for example in examples)
    response = max(len(example.response) for example in examples)
    each = tokens * activation_bytes(config, size, recipe.activation_checkpointing)
    each += response * config.vocab_size * 4 * LOGIT_COPIES
    share = max(1, recipe.batch_size // rank_count())
    return [n for n in range(share, 1, -1) if share % n == 0 and n * each <= free] + [1]


def activation_bytes(config: PreTrainedConfig, size: int, checkpointing: bool) -> float:
    """What the backward pass keeps of one token. `size` is that of a number, in bytes.

    A layer keeps about 7 vectors of the model's width and 7 of its queries', many in float32, and
    4 of the MLP's. With checkpointing it keeps its input, and one layer at a time is computed
    again, with gradients.
    """
    layers = config.num_hidden_layers
    layer = max(_layer_bytes(own, size) for own in config.per_layer_config)
    return layers * 4 * config.hidden_size + 2 * layer if checkpointing else layers * layer


def _layer_bytes(config: PreTrainedConfig, size: int) -> int:
    width = config.hidden_size
    inner = getattr(config, "intermediate_size", None) or 4 * width
    inner = max(inner) if isinstance(inner, list) else inner  # Gemma 3n has one for each layer
    experts = getattr(config, "num_experts_per_tok", None) or 1
    heads = getattr(config, "num_attention_heads", 0)  # Mamba has none
    queries = heads * (getattr(config, "head_dim", None) or 0) or width
    return 7 * 4 * (width + queries) + 4 * size * inner * experts


def _bytes_a_parameter(recipe: Recipe, size: int) -> float:
    """On one GPU. A float32 copy, its gradient and Adam's two moments make 16."""
    split = rank_count() if recipe.zero else 1
    whole_copy = size if recipe.zero < 3 else 0
    if recipe.lora_rank:
        return whole_copy or size / split
    return whole_copy + (size if recipe.offload else 16) / split

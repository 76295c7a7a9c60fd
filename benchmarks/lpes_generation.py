"""Generation under each RoPE method, as a ratio to the base model in the same round."""

from functools import partial
from statistics import median, quantiles
from typing import Annotated

import numpy as np
import torch
import typer
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel

from lpes.analysis.timing import time_methods
from posbias.cures.buckets_hooks import attention_buckets
from posbias.cures.interpolation import SCALE
from posbias.cures.moice_hooks import moice, new_routers
from posbias.cures.ms_poe_hooks import ms_poe
from posbias.experiments.runs.provenance import hardware
from posbias.models.loading import choose_device, choose_dtype, device_name, load_model
from posbias.models.subject import Install
from posbias.rope.patch import patch_rope

RANDOM_7B = "random-7b"


def _model(name: str, device: torch.device) -> PreTrainedModel:
    dtype = choose_dtype("auto", device)
    if name != RANDOM_7B:
        return load_model(name, None, device, dtype)
    with device:  # LlamaConfig's defaults are the shape of Vicuna-7B
        return AutoModelForCausalLM.from_config(LlamaConfig(), dtype=dtype).eval()


def main(
    model: Annotated[
        str, typer.Option(help=f"Or {RANDOM_7B}, which needs no download.")
    ] = "HuggingFaceTB/SmolLM2-135M-Instruct",
    prompt_tokens: int = 190,
    new_tokens: int = 16,
    rounds: int = 30,
    baselines: bool = False,
) -> None:
    """The base model runs twice, so that its ratio to itself shows the noise."""
    device = choose_device()
    loaded, random = _model(model, device), np.random.default_rng(0)
    scales = np.linspace(0.9, 1.5, loaded.config.num_hidden_layers).tolist()
    methods: dict[str, Install | None] = {"base": None, "base again": None}
    methods["lpes"] = partial(patch_rope, scales=scales)
    if baselines:
        routers = new_routers(loaded.config, seed=0)
        methods["pi"] = partial(patch_rope, scales=[SCALE] * len(scales))
        methods |= {"buckets": attention_buckets, "ms-poe": ms_poe}
        methods["moice"] = lambda target: moice(target, routers)

    ids = random.integers(loaded.config.vocab_size, size=prompt_tokens).tolist()
    times = [time_methods(loaded, ids, new_tokens, methods, n) for n in range(rounds + 1)][1:]
    machine = f"{device_name(device)} ({hardware()}), {torch.get_num_threads()} threads"
    print(f"{model}, {prompt_tokens} + {new_tokens} tokens, {rounds} rounds; {machine}")
    for name in methods:
        low, middle, high = quantiles(seconds[name] / seconds["base"] for seconds in times)
        own = median(seconds[name] for seconds in times)
        print(f"{name:11}{own:7.2f} s{middle:7.3f} times base (quartiles {low:.3f}, {high:.3f})")


if __name__ == "__main__":
    typer.run(main)

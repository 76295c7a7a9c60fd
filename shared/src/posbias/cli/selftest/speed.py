"""Tokens a second on a device, measured on a Llama with random weights."""

import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from string import ascii_letters

import torch

from posbias.experiments.runs.costs import Speed
from posbias.models.interface import Decoding, Source
from posbias.models.loading import choose_dtype, count_weights, device_name, free_cards
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.vllm.options import engine_options

NEW_TOKENS = 24
# The model's width and layers, and the number and length of the prompts.
ON_A_CPU = (576, 6, 4, 500)  # a fifth of a 135M model
ON_A_GPU = (2048, 4, 16, 3000)
ON_A_LARGE_GPU = (4096, 8, 32, 3000)  # a quarter of a 7B model


def measure_speed(device: torch.device, backend: str, folder: Path) -> Speed:
    width, layers, prompts, tokens = ON_A_CPU
    if device.type == "cuda":
        large = torch.cuda.get_device_properties(device).total_memory > 60e9
        width, layers, prompts, tokens = ON_A_LARGE_GPU if large else ON_A_GPU
    model = tiny_model(
        "llama",
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        num_key_value_heads=width // 64,
        head_dim=64,
        initializer_range=0.02,
    )
    dtype, parameters = choose_dtype("auto", device), count_weights(model.config)
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)

    source = Source.model_validate({"model": str(folder), "dtype": dtype})
    rates = _answering_rates(Subject(source, backend, str(device)), prompts, tokens)
    if backend == "vllm":  # it splits the model over the visible GPUs
        cards = engine_options(source, scaled=False)["tensor_parallel_size"]
        rates = {kind: rate / cards for kind, rate in rates.items()}
    free_cards()

    adam = torch.optim.AdamW(model.to(device).train().parameters())
    ids = torch.randint(2, 258, (2, tokens), device=device)

    def train() -> int:
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = model(ids, labels=ids).loss
        loss.backward()
        adam.step()
        adam.zero_grad()
        next(model.parameters()).sum().item()  # waits for the device
        return ids.numel()

    rates["trained"] = _per_second(train)
    origin = f"{device_name(device)}, with {backend}, on {parameters / 1e6:,.0f}M parameters"
    return Speed.model_validate({"origin": origin} | {k: r * parameters for k, r in rates.items()})


def _answering_rates(subject: Subject, prompts: int, tokens: int) -> dict[str, float]:
    letters = Random(0)  # a letter is a token, and no two prompts share a start

    def texts(count: int, length: int) -> list[str]:
        return ["".join(letters.choices(ascii_letters, k=length)) for _ in range(count)]

    with subject.open(chat=False) as opened:

        def read() -> int:
            list(opened.generate(texts(prompts, tokens), Decoding(1)))
            return prompts * tokens

        def generate() -> int:
            done = opened.generate(texts(4 * prompts, 2), Decoding(NEW_TOKENS))
            return sum(len(completion.ids) for completion in done)

        return {"read": _per_second(read), "generated": _per_second(generate)}


def _per_second(work: Callable[[], int]) -> float:
    """The best of three, since a first call is slow."""
    rates = []
    for _ in range(3):
        started = time.perf_counter()
        rates.append(work() / (time.perf_counter() - started))
    return max(rates)

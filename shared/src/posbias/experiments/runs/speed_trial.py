"""The one measurement of a device's `Speed`, on a Llama with random weights."""

import time
from collections.abc import Callable
from random import Random
from string import ascii_letters
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from posbias.experiments.runs.costs import Speed
from posbias.models.cpu import computing_on
from posbias.models.decoding import Decoding
from posbias.models.interface import Source
from posbias.models.loading import count_weights, device_name, free_gpus
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.vllm.options import engine_options

NEW_TOKENS = 24
HEAD_SIZE = 64


class Size(NamedTuple):
    """Of the model, and of the prompts that it reads at once."""

    width: int
    layers: int
    prompts: int
    tokens: int


ON_A_CPU = Size(576, 6, 4, 500)  # a fifth of a 135M model
ON_A_GPU = Size(2048, 4, 16, 3000)
ON_A_LARGE_GPU = Size(4096, 8, 32, 3000)  # a quarter of a 7B model


def size_for(device: torch.device) -> Size:
    if device.type != "cuda":
        return ON_A_CPU
    is_large = torch.cuda.get_device_properties(device).total_memory > 60e9
    return ON_A_LARGE_GPU if is_large else ON_A_GPU


def measure_speed(device: torch.device, dtype: str, backend: str, size: Size) -> Speed:
    """Everything is computed as a run would compute it."""
    heads = max(1, size.width // HEAD_SIZE)
    model = tiny_model(
        "llama",
        hidden_size=heads * HEAD_SIZE,
        intermediate_size=3 * heads * HEAD_SIZE,
        num_hidden_layers=size.layers,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        head_dim=HEAD_SIZE,
        initializer_range=0.02,
    )
    parameters = count_weights(model.config)
    with TemporaryDirectory() as folder:
        source = Source.model_validate({"model": folder, "dtype": dtype})
        if backend == "vllm":  # it loads only from a folder, and splits a model over all GPUs
            model.save_pretrained(folder)
            tiny_tokenizer().save_pretrained(folder)
            gpus = engine_options(source, scaled=False)["tensor_parallel_size"]
            subject = Subject(source, backend, str(device))
        else:
            gpus = 1
            model.to(device, getattr(torch, dtype))
            subject = Subject(source, devices=str(device), loaded=(model, tiny_tokenizer()))
        answering = _answering_rates(subject, size.prompts, size.tokens)
    rates = {kind: rate / gpus for kind, rate in answering.items()}
    free_gpus()
    rates["trained"] = _training_rate(model.to(device, torch.float32), dtype, size)
    del model, subject
    free_gpus()
    origin = f"{device_name(device)}, with {backend}, on {parameters / 1e6:,.0f}M parameters"
    return Speed.model_validate({"origin": origin} | {k: r * parameters for k, r in rates.items()})


def _training_rate(model: PreTrainedModel, dtype: str, size: Size) -> float:
    adam = torch.optim.AdamW(model.train().parameters())
    device = model.device
    ids = torch.full((min(2, size.prompts), size.tokens), 2, device=device)

    def train() -> int:
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = model(ids, labels=ids).loss
        loss.backward()
        adam.step()
        adam.zero_grad()
        next(model.parameters()).sum().item()  # waits for the device
        return ids.numel()

    with computing_on(device):
        return _per_second(train)


def _answering_rates(subject: Subject, prompts: int, tokens: int) -> dict[str, float]:
    letters = Random(0)  # a letter is a token, and no two prompts share a start

    def texts(count: int, length: int) -> list[str]:
        return ["".join(letters.choices(ascii_letters, k=length)) for _ in range(count)]

    with subject.open(chat=False) as opened:

        def read() -> int:
            list(opened.generate(texts(prompts, tokens), Decoding(1)))
            return prompts * tokens

        def generate() -> int:
            done = opened.generate(texts(max(16, 4 * prompts), 2), Decoding(NEW_TOKENS))
            return sum(len(completion.ids) for completion in done)

        return {"read": _per_second(read), "generated": _per_second(generate)}


def _per_second(work: Callable[[], int]) -> float:
    """The best of three, since a first call is slow."""
    rates = []
    for _ in range(3):
        started = time.perf_counter()
        rates.append(work() / (time.perf_counter() - started))
    return max(rates)

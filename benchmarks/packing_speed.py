"""Training on packed samples against padding each to 512 tokens, as the authors' code does."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import torch
import typer
from torch import Tensor
from transformers import PreTrainedModel

from posbias.experiments.runs.provenance import hardware
from posbias.models.cpu import computing_on
from posbias.models.loading import choose_device, device_name, load_model
from posbias.training.forward import response_logits
from posbias.training.objective import NO_LOSS, Example, Objective

PADDED_TO = 512


def wiki_like(count: int, vocabulary: int) -> list[Example]:
    """Wiki2023+ has 2,385 documents of about 100 tokens and 5,500 training questions of 30."""
    random, documents = np.random.default_rng(0), round(count * 2385 / (2385 + 5500))

    def sample(prompt: int, response: int) -> Example:
        return Example(*(random.integers(3, vocabulary, n).tolist() for n in (prompt, response)))

    samples = [sample(6, round(n)) for n in np.linspace(54, 134, documents)]
    return samples + [sample(round(n), 5) for n in np.linspace(18, 32, count - documents)]


def _packed_nats(model: PreTrainedModel, samples: list[Example]) -> Tensor:
    head, objective = model.get_output_embeddings(), Objective[Example]()
    forward = partial(response_logits, model, head, packed_for=model.config)
    return objective.losses(forward, samples).sum()


def _in_bfloat16(model: PreTrainedModel, samples: list[Example]) -> Tensor:
    with torch.autocast(model.device.type, torch.bfloat16):
        return _packed_nats(model, samples)


def _padded_nats(model: PreTrainedModel, samples: list[Example]) -> Tensor:
    ids = torch.zeros(len(samples), PADDED_TO, dtype=torch.long, device=model.device)
    labels = torch.full_like(ids, NO_LOSS)
    for row, sample in enumerate(samples):
        tokens = ids.new_tensor(sample.prompt + sample.response)
        ids[row, : len(tokens)] = tokens
        labels[row, len(sample.prompt) : len(tokens)] = tokens[len(sample.prompt) :]
    mean = model(ids, attention_mask=ids > 0, labels=labels, use_cache=False).loss
    return mean * sum(sample.targets for sample in samples)


def _step(
    model: PreTrainedModel,
    nats: Callable[[PreTrainedModel, list[Example]], Tensor],
    samples: list[Example],
    size: int,
) -> tuple[float, float, float]:
    """Seconds, loss and the gradient's norm. The rate is 0, so all steps see one model."""
    adam = torch.optim.AdamW(model.parameters(), lr=0, fused=True)
    targets, loss, started = sum(sample.targets for sample in samples), 0.0, time.perf_counter()
    for first in range(0, len(samples), size):
        (part := nats(model, samples[first : first + size]) / targets).backward()
        loss += part.item()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
    adam.step()
    adam.zero_grad()
    return time.perf_counter() - started, loss, norm


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    batch_size: int = 20,
    padded_pass: int = 2,
    rounds: int = 3,
) -> None:
    """A padded pass holds `padded_pass` samples: about as many tokens as the one packed pass.

    Those two use torch's default kernels. The fast steps are packed, and are what a training takes.
    """
    device = choose_device()
    loaded = load_model(model, None, device, "float32").train()
    samples = wiki_like(batch_size, loaded.config.vocab_size)
    _step(loaded, _packed_nats, samples[-2:], 2)
    seconds: dict[str, list[float]] = {"padded": [], "packed": [], "fast": [], "fast bfloat16": []}
    for _ in range(rounds):
        steps = [_step(loaded, _padded_nats, samples, padded_pass)]
        steps.append(_step(loaded, _packed_nats, samples, batch_size))
        with computing_on(device):
            _step(loaded, _packed_nats, samples, batch_size)  # a training's memory is in use
            steps.append(_step(loaded, _packed_nats, samples, batch_size))
            steps.append(_step(loaded, _in_bfloat16, samples, batch_size))
        for (name, times), (taken, loss, norm) in zip(seconds.items(), steps, strict=True):
            print(f"{name:14}{taken:6.1f} s, loss {loss:.5f}, norm {norm:.4f}")
            times.append(taken)
        if not all(np.allclose(step[1:], steps[0][1:], rtol=1e-3) for step in steps[1:3]):
            raise SystemExit("the losses or the gradients differ")
    tokens = sum(len(sample.prompt + sample.response) for sample in samples)
    print(f"{model}, {batch_size} samples of {tokens} tokens; {device_name(device)} ({hardware()})")
    for slow, fast in (("padded", "packed"), ("packed", "fast"), ("packed", "fast bfloat16")):
        ratios = [a / b for a, b in zip(seconds[slow], seconds[fast], strict=True)]
        print(f"{slow} / {fast}: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    typer.run(main)

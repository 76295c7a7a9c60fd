"""What only a GPU's jobs go through: 16 bits, vLLM, flash attention and ZeRO.

Each is compared with stock transformers in float32 on the CPU.
"""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from random import Random
from typing import Any

import torch
from transformers import PreTrainedModel

from posbias.cli.selftest import Check, CheckResult
from posbias.errors import InputError
from posbias.experiments.runs.launching import trained
from posbias.experiments.runs.run import Compute, PendingRun
from posbias.models.interface import Source
from posbias.models.loading import free_gpus
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.vllm.options import require_vllm
from posbias.training.fine_tuning import fine_tune
from posbias.training.objective import Example, Objective
from posbias.training.recipe import MODEL, Recipe

SCALE = 2.0
# Sizes that GPU kernels accept.
SHAPE: dict[str, Any] = {"head_dim": 64, "num_attention_heads": 8, "max_position_embeddings": 1024}
START = "A start that all the prompts share, and that fills some blocks of a cache. " * 3
PAIRS = [(START + end, " and so on.") for end in ("One", "Two, and more", "Three")]
TOLERANCES = {"float32": 0.01, "bfloat16": 0.1}  # nats per token
STEPS = 3
LEARNING_RATE = 1e-3


class Training(Source):
    recipe: Recipe


class _Packed(Objective[Example]):
    packs = True


def check_paths(device: torch.device, folder: Path) -> Iterator[Check]:
    model = str(folder / "random")
    tiny_model("llama", **SHAPE).save_pretrained(model)
    tiny_tokenizer().save_pretrained(model)
    for backend, dtype in (
        ("transformers", "float32"),
        ("transformers", "bfloat16"),
        ("vllm", "float32"),
    ):
        subject = Subject(
            Source.model_validate({"model": model, "dtype": dtype}), backend, str(device)
        )
        for name, scale in (("", 1.0), (", under RoPE scales", SCALE)):
            yield f"{backend} in {dtype}{name}", partial(_scores, subject, scale)
            free_gpus()
    for zero in (0, 3):
        name = "a packed training under ZeRO-3" if zero else "a packed training"
        yield name, partial(_trains, model, device, zero, folder / f"zero{zero}")


def _scores(subject: Subject, scale: float) -> CheckResult:
    """One scale on all layers is transformers' own linear scaling."""
    if subject.backend == "vllm":
        try:
            require_vllm()
        except InputError as error:
            return None, str(error)
    linear = {"rope_type": "linear", "factor": scale, "rope_theta": 10_000.0}
    stock = tiny_model("llama", **SHAPE, rope_parameters=linear)
    encoder = subject.encoder(chat=False)
    subject = subject if scale == 1 else subject.scaled([scale] * subject.layers)
    with subject.open(chat=False) as backend, torch.no_grad():
        errors = [
            abs(found.log_probability / found.tokens + _loss(stock, *encoder.encode_pair(*pair)))
            for pair, found in zip(PAIRS, backend.score(PAIRS), strict=True)
        ]
    return _within([float(error) for error in errors], subject.source.dtype)


def _trains(model: str, device: torch.device, zero: int, folder: Path) -> CheckResult:
    if zero and not find_spec("deepspeed"):
        return None, "DeepSpeed is not installed; install the extra `deepspeed`"
    dtype = "bfloat16" if device.type == "cuda" else "float32"
    examples = _examples(8 * max(1, torch.cuda.device_count()))
    recipe = {"steps": STEPS, "batch_size": len(examples), "learning_rate": LEARNING_RATE}
    training = Training.model_validate(
        {"model": model, "dtype": dtype, "recipe": recipe | {"micro_batch": None, "zero": zero}}
    )
    folder.mkdir()
    run = PendingRun(training, 0, folder, compute=Compute(device=str(device)))
    notes = trained(run, training.recipe, _learn)

    stock = tiny_model("llama", **SHAPE)
    errors = []
    adam = torch.optim.AdamW(stock.parameters(), LEARNING_RATE, weight_decay=0)
    for found in notes["losses"]:
        adam.zero_grad()
        loss = torch.stack([_loss(stock, e.prompt, e.response) for e in examples]).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
        adam.step()
        errors.append(abs(found - loss.item()))
    passed, detail = _within(errors, dtype)
    return passed, f"{detail}, in {dtype} with {notes['attention']}"


def _learn(run: PendingRun, device: torch.device) -> None:
    recipe = run.settings.recipe
    places = {"work": run.folder / "work", "target": run.folder / MODEL}
    examples = _examples(recipe.batch_size)
    fine_tune(run.settings, _Packed(), examples, recipe, **places, device=device, seed=0, notes={})


def _examples(count: int) -> list[Example]:
    """The responses are equally long, so that the mean over tokens is the mean over examples."""
    draw = partial(Random(0).choices, range(2, 258))
    return [Example(draw(k=10 + 5 * (n % 8)), draw(k=8)) for n in range(count)]


def _loss(model: PreTrainedModel, prompt: list[int], response: list[int]) -> torch.Tensor:
    labels = torch.tensor([[-100] * len(prompt) + response])
    return model(torch.tensor([prompt + response]), labels=labels).loss


def _within(errors: list[float], dtype: str) -> tuple[bool, str]:
    most = TOLERANCES[dtype]
    detail = f"{max(errors):.1g} nats per token from stock transformers, of {most:g} allowed"
    return all(error <= most for error in errors), detail

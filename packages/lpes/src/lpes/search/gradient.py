"""Gradient descent on each layer's scale, which the paper's appendix sets against the search."""

from collections.abc import Callable
from functools import partial
from math import log

import torch
from transformers import PreTrainedModel

from lpes.curves import RopeScales, rounded
from lpes.search.scorer import Examples
from lpes.search.settings import Strategy
from posbias.console import progress
from posbias.models.encoding import PromptEncoder
from posbias.rope.patch import patch_rope

RATE = 0.01  # Adam's step on log(scale), as a share of the range

Step = tuple[float, list[float]]  # a loss, and its gradient
Remember = Callable[[str, Callable[[], Step]], Step]


def descend(
    model: PreTrainedModel,
    encoder: PromptEncoder,
    examples: Examples,
    strategy: Strategy,
    span: tuple[float, float],
    start: float,
    remember: Remember,
) -> tuple[RopeScales, list[float]]:
    """The scales, and each step's loss. A step takes one question at all its positions.

    Gradients go through `remember`, so that a resumed descent retraces its steps at no cost.
    """
    model.requires_grad_(False)
    plain, (low, high) = strategy.plain_layers, map(log, span)
    logs = torch.full(
        (model.config.get_text_config().num_hidden_layers - plain,), log(start), requires_grad=True
    )
    adam = torch.optim.Adam([logs], lr=RATE * (high - low))

    def measure(question: int) -> Step:
        total, gradient = 0.0, torch.zeros_like(logs)
        rows = examples.trials[question], examples.responses[question], examples.weights
        for trial, response, weight in zip(*rows, strict=True):
            prompt, answer = encoder.encode_pair(trial.prompt, response)
            ids = torch.tensor([prompt + answer], device=model.device)
            with patch_rope(model, scales=torch.cat([torch.ones(plain), logs.exp()])):
                logits = model(ids[:, :-1], logits_to_keep=len(answer), use_cache=False).logits
            nats = torch.nn.functional.cross_entropy(logits[0].float(), ids[0, len(prompt) :])
            gradient += weight * torch.autograd.grad(nats, logs)[0]
            total += weight * nats.item()
        return total, gradient.tolist()

    losses = []
    with progress("gradient steps", strategy.gradient_steps) as count:
        for step in range(strategy.gradient_steps):
            work = partial(measure, step % len(examples.trials))
            loss, gradient = remember(f"{step} {logs.tolist()}", work)
            logs.grad = torch.tensor(gradient)
            adam.step()
            logs.data.clamp_(low, high)
            losses.append(round(loss, 4))
            count(1)
    return (1.0,) * plain + rounded(logs.detach().double().exp().numpy()), losses

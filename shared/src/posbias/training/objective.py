"""What a training minimises: a weighted sum over a step's examples of one loss each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from posbias.backends.encoding import PromptEncoder


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    response: list[int]  # the loss falls on these tokens alone


E = TypeVar("E", bound=Example)

# Runs the model, and gives each example's logits for its response: [tokens, vocabulary].
Forward = Callable[[Sequence[Example]], Sequence[Tensor]]


class Objective(Generic[E]):
    """As it stands, cross-entropy with the mean over all response tokens of a step."""

    # If so, a step of several passes first makes them all without gradients.
    weights_need_losses = False

    def losses(self, forward: Forward, examples: Sequence[E]) -> Tensor:
        """One for each example of a pass."""
        nats = (
            torch.nn.functional.cross_entropy(
                logits, torch.tensor(example.response, device=logits.device), reduction="sum"
            )
            for example, logits in zip(examples, forward(examples), strict=True)
        )
        return torch.stack(list(nats))

    def weights(self, examples: Sequence[E], losses: Tensor) -> Tensor:
        """One for each example of the whole step, over all passes and ranks."""
        return torch.full_like(losses, 1 / sum(len(example.response) for example in examples))


def response_examples(encoder: PromptEncoder, pairs: Iterable[tuple[str, str]]) -> list[Example]:
    return [Example(*encoder.encode_pair(prompt, response)) for prompt, response in pairs]

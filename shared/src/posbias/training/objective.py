"""What a training minimises: a weighted sum over a step's examples of one loss each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from posbias.models.encoding import PromptEncoder

NO_LOSS = -100  # in a response that is `read_as` something else


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    response: list[int]  # the loss falls on these tokens alone
    # What the model reads in the response's place.
    read_as: list[int] | None = field(default=None, kw_only=True)

    @property
    def inputs(self) -> list[int]:
        return (self.prompt + (self.read_as or self.response))[:-1]

    @property
    def targets(self) -> int:
        return len(self.response) - self.response.count(NO_LOSS)


E = TypeVar("E", bound=Example)

# Runs the model, and gives each example's logits for its response: [tokens, vocabulary].
Forward = Callable[[Sequence[Example]], Sequence[Tensor]]


class Objective(Generic[E]):
    """As it stands, cross-entropy with the mean over all response tokens of a step."""

    # If so, a step of several passes first makes them all without gradients.
    weights_need_losses = False

    packs = False  # examples share rows, so a hook on the model cannot tell them apart
    attention_dropout = 0.0

    def draw(self, example: E, random: np.random.Generator) -> E:
        """The example as one step sees it. `random` depends on the seed and the step alone."""
        return example

    def losses(self, forward: Forward, examples: Sequence[E]) -> Tensor:
        """One for each example of a pass."""
        logits = torch.cat(list(forward(examples)))
        wanted = torch.tensor([t for e in examples for t in e.response], device=logits.device)
        nats = nn.functional.cross_entropy(logits, wanted, reduction="none", ignore_index=NO_LOSS)
        return torch.stack([part.sum() for part in nats.split([len(e.response) for e in examples])])

    def weights(self, examples: Sequence[E], losses: Tensor) -> Tensor:
        """One for each example of the whole step, over all passes and ranks."""
        return torch.full_like(losses, 1 / max(1, sum(example.targets for example in examples)))


def response_examples(encoder: PromptEncoder, pairs: Iterable[tuple[str, str]]) -> list[Example]:
    return [Example(*encoder.encode_pair(prompt, response)) for prompt, response in pairs]

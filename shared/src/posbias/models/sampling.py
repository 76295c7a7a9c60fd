"""Drawing tokens, each prompt from a generator of its own, so that a batch changes nothing."""

import torch
from torch import Tensor
from transformers import (
    LogitsProcessorList,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from posbias.models.decoding import Sampled


class Sampler:
    def __init__(self, decoding: Sampled, prompt: list[int]) -> None:
        self._prompt = prompt
        self._generator = torch.Generator().manual_seed(decoding.seed_for(prompt))
        self._shape = LogitsProcessorList(  # in the order of transformers' `generate`
            [
                RepetitionPenaltyLogitsProcessor(float(decoding.repetition_penalty)),
                TemperatureLogitsWarper(float(decoding.temperature)),
                TopKLogitsWarper(decoding.top_k),
                TopPLogitsWarper(decoding.top_p),
            ]
        )

    def draw(self, logits: Tensor, so_far: list[int]) -> int:
        """From logits [vocabulary]."""
        seen = torch.tensor([self._prompt + so_far], device=logits.device)
        chances = self._shape(seen, logits[None])[0].softmax(dim=-1).cpu()  # type: ignore[arg-type]
        return int(torch.multinomial(chances, 1, generator=self._generator))

"""Keeping a model's other abilities while it trains, by holding it to its own earlier answers.

The starting model samples responses to general prompts. In training, the loss on those is the
divergence from its distribution at each token, which is zero until the model drifts.
"""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from math import ceil
from pathlib import Path
from typing import Generic

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from transformers import PreTrainedModel

from posbias.console import say
from posbias.files import atomic
from posbias.journal import Journal
from posbias.models.decoding import Sampled
from posbias.models.encoding import PromptEncoder
from posbias.models.interface import Source
from posbias.models.loading import free_gpus, load_model, load_tokenizer
from posbias.models.remembered import generate_once
from posbias.models.transformers_backend import TransformersBackend
from posbias.tasks.general_text import as_asked, general_text
from posbias.training.forward import response_logits
from posbias.training.objective import E, Example, Forward, Objective
from posbias.training.ranks import is_first_rank, rank_count, wait_for_all

RESPONSE_TOKENS = 32
MOST_ROUNDS = 4  # responses to each prompt
LIKELIEST = 64  # tokens whose probabilities are kept at each place; all others count as one
A_PASS = 8
STRENGTH = 4.0  # of the mean divergence, beside the training's own loss


@dataclass(frozen=True, eq=False)
class Rehearsal(Example):
    likeliest: Tensor  # [response tokens, LIKELIEST], ids
    probabilities: Tensor  # the same shape, under the starting model


class Rehearsing(Objective[E | Rehearsal], Generic[E]):
    """Another objective, which sees only its own examples, plus the divergence on rehearsals."""

    def __init__(self, own: Objective[E], rehearsals: Sequence[Rehearsal]) -> None:
        self._own = own
        self._rehearsals = rehearsals
        self.weights_need_losses = own.weights_need_losses
        self.packs = own.packs
        self.attention_dropout = own.attention_dropout

    def among(self, examples: Sequence[E]) -> list[E | Rehearsal]:
        """An epoch: the examples, and as many places at which `draw` picks a rehearsal."""
        longest_first = sorted(self._rehearsals, key=lambda r: -len(r.inputs))  # they size a pass
        return [*examples, *islice(cycle(longest_first), len(examples))]

    def draw(self, example: E | Rehearsal, random: np.random.Generator) -> E | Rehearsal:
        if isinstance(example, Rehearsal):
            return self._rehearsals[int(random.integers(len(self._rehearsals)))]
        return self._own.draw(example, random)

    def losses(self, forward: Forward, examples: Sequence[E | Rehearsal]) -> Tensor:
        logits = forward(examples)
        losses = {
            number: divergences(example, logits[number]).sum()
            for number, example in enumerate(examples)
            if isinstance(example, Rehearsal)
        }
        if own := _own_among(examples):
            own_losses = self._own.losses(lambda _: [logits[n] for n in own], list(own.values()))
            losses.update(zip(own, own_losses, strict=True))
        return torch.stack([losses[number] for number in range(len(examples))])

    def weights(self, examples: Sequence[E | Rehearsal], losses: Tensor) -> Tensor:
        rehearsed_tokens = sum(e.targets for e in examples if isinstance(e, Rehearsal))
        weights = torch.full_like(losses, STRENGTH / max(1, rehearsed_tokens))
        if own := _own_among(examples):
            weights[list(own)] = self._own.weights(list(own.values()), losses[list(own)])
        return weights


def divergences(rehearsal: Rehearsal, logits: Tensor) -> Tensor:
    """KL(start ‖ now) at each token, over the start's likeliest tokens and the rest as one."""
    likeliest = rehearsal.likeliest.to(logits.device)
    start = rehearsal.probabilities.to(logits.device)
    start = torch.cat([start, (1 - start.sum(-1, keepdim=True)).clamp(min=0)], dim=-1)
    rest = logits.scatter(-1, likeliest, -torch.inf).logsumexp(-1, keepdim=True)
    now = torch.cat([logits.gather(-1, likeliest), rest], dim=-1).log_softmax(-1)
    return (torch.xlogy(start, start) - start * now).sum(-1)


def prepare_rehearsals(
    source: Source, draws: int, work: Path, device: torch.device, seed: int
) -> list[Rehearsal]:
    """For a training that will draw so many. Every rank calls this, and it resumes from `work`."""
    stored = work / "rehearsals.safetensors"
    if is_first_rank() and not stored.exists():
        say("Recording the model's own answers, which it will rehearse")
        # While the other ranks wait, a model that is too large for one GPU may take theirs.
        devices = torch.device(device.type) if rank_count() > 1 else device
        model = load_model(source.model, source.revision, devices, source.dtype)
        examples = _own_responses(model, source, draws, Journal(work / "rehearsals.jsonl"), seed)
        with atomic(stored) as file:
            file.write(save(_distributions(model, examples)))
        del model  # before the training loads its own
        gc.collect()
        free_gpus()
    wait_for_all()
    tensors = load_file(stored)
    return [
        Rehearsal(
            tensors[f"{number}.prompt"].tolist(),
            tensors[f"{number}.response"].tolist(),
            tensors[f"{number}.likeliest"],
            tensors[f"{number}.probabilities"],
        )
        for number in range(sum(name.endswith(".prompt") for name in tensors))
    ]


def _own_among(examples: Sequence[E | Rehearsal]) -> dict[int, E]:
    return {n: example for n, example in enumerate(examples) if not isinstance(example, Rehearsal)}


def _own_responses(
    model: PreTrainedModel, source: Source, draws: int, journal: Journal, seed: int
) -> list[Example]:
    """Replies to requests, and plain text that goes on from an opening."""
    tokenizer = load_tokenizer(source.model, source.revision)
    has_chat = bool(tokenizer.chat_template)
    prompts = [(as_asked(r, chat=has_chat), has_chat) for r in general_text("rehearsed_requests")]
    prompts += [(opening, False) for opening in general_text("rehearsed_openings")]
    order = np.random.default_rng(seed).permutation(len(prompts))
    prompts = [prompts[number] for number in order[:draws]]

    examples = []
    for round_number in range(min(MOST_ROUNDS, ceil(draws / len(prompts)))):
        decoding = Sampled(
            RESPONSE_TOKENS,
            temperature=1.0,
            top_k=LIKELIEST,
            top_p=1.0,
            seed=seed * MOST_ROUNDS + round_number,
        )
        for chat in sorted({is_chat for _, is_chat in prompts}):
            texts = [text for text, is_chat in prompts if is_chat == chat]
            encoder = PromptEncoder.for_model(tokenizer, model.config, chat=chat)
            backend = partial(TransformersBackend, model, tokenizer, chat=chat)
            for done in generate_once(backend, texts, decoding, journal, chat):
                examples.append(Example(encoder.encode(texts[done.index]), list(done.ids)))
    return examples


@torch.no_grad()
def _distributions(model: PreTrainedModel, examples: Sequence[Example]) -> dict[str, Tensor]:
    tensors = {}
    for first in range(0, len(examples), A_PASS):
        part = examples[first : first + A_PASS]
        logits = response_logits(model, model.get_output_embeddings(), part)
        for number, (example, own) in enumerate(zip(part, logits, strict=True), first):
            best = own.softmax(-1).topk(min(LIKELIEST, own.shape[-1] - 1))
            tensors[f"{number}.prompt"] = torch.tensor(example.prompt)
            tensors[f"{number}.response"] = torch.tensor(example.response)
            tensors[f"{number}.likeliest"] = best.indices.cpu()
            tensors[f"{number}.probabilities"] = best.values.cpu()
    return tensors

"""Prompts and responses as the batches that a causal model trains on."""

from collections.abc import Iterable

import torch
from torch import Tensor

from posbias.backends.encoding import PromptEncoder
from posbias.backends.prefill import padded

IGNORED = -100  # a label that transformers leaves out of the loss

Example = dict[str, list[int]]


def response_examples(encoder: PromptEncoder, pairs: Iterable[tuple[str, str]]) -> list[Example]:
    """The loss falls on the response alone."""
    encoded = (encoder.encode_pair(prompt, response) for prompt, response in pairs)
    return [
        {"input_ids": prompt + response, "labels": [IGNORED] * len(prompt) + response}
        for prompt, response in encoded
    ]


def collate(examples: list[Example]) -> dict[str, Tensor]:
    host = torch.device("cpu")
    ids, mask = padded([example["input_ids"] for example in examples], "right", host)
    labels, _ = padded([example["labels"] for example in examples], "right", host)
    return {
        "input_ids": ids,
        "attention_mask": mask,
        "labels": labels.masked_fill(mask == 0, IGNORED),
    }

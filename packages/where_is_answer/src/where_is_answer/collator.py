"""D-AR and Shuffle for anybody's `Trainer`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import Trainer

from posbias.errors import InputError
from posbias.training.objective import NO_LOSS
from where_is_answer.data.corpus import split_sentences
from where_is_answer.noise import TokenReplacement
from where_is_answer.settings import NOISE

Samples = Sequence[Mapping[str, Any]]
Collate = Callable[[list[Mapping[str, Any]]], dict[str, Tensor]]


class DenoisingCollator:
    """`DenoisingCollator(tokenizer).attach(trainer)`

    A sample has `input_ids`, and may have `labels` with -100 on a title. Tokens that have a label
    are replaced in the input with probability `noise`, after their sentences have been put in a
    new order if `shuffle` is set. A sample stays clean if it is in the tokenizer's chat format, or
    if its `clean` is true. Draws come from torch's generator, which `Trainer` seeds.
    """

    def __init__(self, tokenizer: Any, *, noise: float = NOISE, shuffle: bool = False) -> None:
        if not 0 <= noise < 1:
            raise InputError(f"noise is a share from 0 to below 1, and not {noise}")
        self._tokenizer, self._shuffle, self._noise = (
            tokenizer,
            shuffle,
            TokenReplacement(tokenizer, noise),
        )
        self._special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
        self._before_reply = _before_reply(tokenizer)

    def __call__(self, samples: Samples) -> dict[str, Tensor]:
        return self._noisy_batch(self._padded, samples)

    def attach(self, trainer: Trainer) -> None:
        """Have a `Trainer` or TRL's `SFTTrainer` denoise while it trains, and evaluate clean.

        A mere `data_collator` could not: it is never told which of the two a batch is for, and the
        trainer drops `clean` before calling it. TRL's own collator stays, since it does the
        packing. Any other is replaced.
        """
        arguments = vars(trainer.args)
        if arguments.get("packing") and arguments.get("packing_strategy") == "wrapped":
            raise InputError("wrapped packing hides where a sample ends; use the default strategy")
        if not hasattr(trainer.data_collator, "padding_free"):
            trainer.data_collator = self._padded
        trainer._set_signature_columns_if_needed()
        cast(list[str], trainer._signature_columns).append("clean")  # the columns that it keeps
        collate = cast(Collate, trainer.data_collator)

        def noisy_loader() -> DataLoader:
            trainer.data_collator = partial(self._noisy_batch, collate)
            try:
                return type(trainer).get_train_dataloader(trainer)
            finally:
                trainer.data_collator = collate

        trainer.get_train_dataloader = noisy_loader  # type: ignore[method-assign]

    def _noisy_batch(self, collate: Collate, samples: Samples) -> dict[str, Tensor]:
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        return collate([self._noisy_row(sample, random) for sample in samples])

    def _padded(self, samples: Samples) -> dict[str, Tensor]:
        inputs, labels = zip(*map(_ids_and_labels, samples), strict=True)

        def stacked(rows: Sequence[np.ndarray], padding: int) -> Tensor:
            return pad_sequence([torch.as_tensor(row) for row in rows], True, padding)

        return {
            "input_ids": stacked(inputs, self._tokenizer.pad_token_id or 0),
            "attention_mask": stacked([np.ones_like(row) for row in inputs], 0),
            "labels": stacked(labels, NO_LOSS),
        }

    def _noisy_row(
        self, sample: Mapping[str, Any], random: np.random.Generator
    ) -> dict[str, list[int]]:
        """TRL packs several samples into a row, and gives their `seq_lengths`."""
        ids, labels = _ids_and_labels(sample)
        starts = np.cumsum(sample.get("seq_lengths", [len(ids)]))[:-1]
        parts = list(zip(np.split(ids, starts), np.split(labels, starts), strict=True))
        if not sample.get("clean"):
            parts = [self._noisy(*part, random) for part in parts]
        row = {
            "input_ids": np.concatenate([ids for ids, _ in parts]).tolist(),
            "labels": np.concatenate([labels for _, labels in parts]).tolist(),
        }
        if "seq_lengths" in sample:  # shuffling can change them
            row["seq_lengths"] = [len(ids) for ids, _ in parts]
        return row

    def _noisy(
        self, ids: np.ndarray, labels: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._before_reply and self._before_reply in self._tokenizer.decode(ids):
            return ids, labels
        if self._shuffle:
            ids, labels = self._shuffled(ids, labels, random)
        return np.where(labels == NO_LOSS, ids, self._noise(ids, random)[0]), labels

    def _shuffled(self, ids: Any, labels: Any, random: np.random.Generator) -> tuple[Any, Any]:
        """Each stretch of labelled text on its own, so documents that share a row stay apart."""
        pairs: list[tuple[int, int]] = []
        tokens = zip(ids.tolist(), labels.tolist(), strict=True)
        for is_text, run in groupby(
            tokens, lambda t: t[1] != NO_LOSS and t[0] not in self._special
        ):
            stretch = list(run)
            text = self._tokenizer.decode([token for token, _ in stretch]) if is_text else ""
            if len(sentences := split_sentences(text)) > 1:
                lead = text[: len(text) - len(text.lstrip())]
                text = lead + " ".join(sentences[n] for n in random.permutation(len(sentences)))
                options = {"add_special_tokens": False, "split_special_tokens": True}
                stretch = [(token, token) for token in self._tokenizer(text, **options).input_ids]
            pairs += stretch
        return tuple(np.array(pairs).T)


def _ids_and_labels(sample: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Without padding."""
    if "input_ids" not in sample:
        raise InputError("a sample has no input_ids; tokenise the data set first")
    ids = np.asarray(sample["input_ids"], np.int64)
    real = np.asarray(sample.get("attention_mask", np.ones_like(ids)), bool)
    return ids[real], np.asarray(sample.get("labels", ids), np.int64)[real]


def _before_reply(tokenizer: Any) -> str:
    """What the chat template puts between a user's turn and the reply."""
    if not tokenizer.chat_template:
        return ""
    turns = [{"role": "user", "content": "\0"}, {"role": "assistant", "content": "\0"}]
    return tokenizer.apply_chat_template(turns, tokenize=False).split("\0")[1].strip()

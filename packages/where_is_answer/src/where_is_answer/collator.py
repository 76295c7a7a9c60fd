"""D-AR and Shuffle for anybody's `Trainer`."""

from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from accelerate.data_loader import DataLoaderStateMixin  # type: ignore[import-untyped]
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset
from transformers import PreTrainedTokenizerBase, Trainer

from posbias.errors import InputError
from posbias.training.objective import NO_LOSS
from where_is_answer.calling_trainer import belongs_to_a_trainer, caller_of_type, is_evaluating
from where_is_answer.data.corpus import split_sentences
from where_is_answer.noise import TokenReplacement
from where_is_answer.settings import NOISE

if TYPE_CHECKING:
    from datasets import Dataset
    from trl import SFTTrainer

Row = Mapping[str, Any]  # a sample of the user's data set
Samples = Sequence[Row]
Collate = Callable[[list[Row]], dict[str, Tensor]]

ATTACH = "call `DenoisingCollator(tokenizer).attach(trainer)` before you train or evaluate"


class DenoisingCollator:
    """`DenoisingCollator(tokenizer).attach(trainer)`, or a `Trainer`'s `data_collator`.

    A sample has `input_ids`, and may have `labels` with -100 on a title. Tokens that have a label
    are replaced in the input with probability `noise`, after their sentences have been put in a
    new order if `shuffle` is set. A sample stays clean if it is in the tokenizer's chat format, or
    if its `clean` is true. Evaluation stays clean too. Draws come from torch's generator, which
    `Trainer` seeds.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, *, noise: float = NOISE, shuffle: bool = False
    ) -> None:
        if not 0 <= noise < 1:
            raise InputError(f"noise is a share from 0 to below 1, and not {noise}")
        self._tokenizer = tokenizer
        self._shuffle = shuffle
        self._noise = TokenReplacement(tokenizer, noise)
        self._special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
        self._before_reply = _before_reply(tokenizer)
        self._is_attached = False
        self._clean_in_packs: set[int] = set()  # the `_key` of each such sample
        # By the `id` of a training set, which is held beside them: its `_marks_by_tokens`.
        self._marks: dict[int, tuple[object, dict[int, bool]]] = {}

    def __call__(self, samples: Samples) -> dict[str, Tensor]:
        trainer = caller_of_type(Trainer)
        if trainer is None:
            if caller_of_type(DataLoaderStateMixin) is not None and self._belongs_to_a_trainer:
                raise InputError(f"outside its Trainer, a loader's purpose is unknown; {ATTACH}")
        elif is_evaluating():
            return self._padded(samples)
        elif trainer.args.remove_unused_columns:
            samples = self._marked_again(samples, trainer.train_dataset)  # type: ignore[arg-type]
        return self._noisy_batch(self._padded, samples)

    def __getstate__(self) -> dict[str, object]:
        """A worker that is spawned, and not forked, gets a copy and sees no `Trainer`."""
        if not self._is_attached and caller_of_type(Trainer) is not None:
            raise InputError(f"a loader's workers cannot tell what must stay clean; {ATTACH}")
        return vars(self)

    def attach(self, trainer: Trainer, data: "Dataset | None" = None) -> None:
        """Have a `Trainer` or TRL's `SFTTrainer` denoise while it trains, and evaluate clean.

        TRL's own collator stays, since it does the packing. Any other is replaced. Packing needs
        `data`, the `train_dataset` that the trainer was given, since it keeps no `clean` of it.
        """
        arguments = vars(trainer.args)
        if arguments.get("packing") and arguments.get("packing_strategy") == "wrapped":
            raise InputError("wrapped packing hides where a sample ends; use the default strategy")
        if arguments.get("packing") and not vars(trainer).get("_skip_prepare_dataset"):
            self._clean_in_packs = _clean_in_packs(trainer, data)  # type: ignore[arg-type]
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
        self._is_attached = True

    @cached_property
    def _belongs_to_a_trainer(self) -> bool:
        return belongs_to_a_trainer(self)

    def _marked_again(self, samples: Samples, data: Samples) -> Samples:
        """`Trainer` has dropped `clean`, so each sample is looked up in the data by its tokens."""
        if id(data) not in self._marks:
            self._marks = {id(data): (data, _marks_by_tokens(data))}
        _, marks = self._marks[id(data)]
        if not marks:
            return samples
        keys = [_key(_ids_and_labels(sample)[0]) for sample in samples]
        if not all(key in marks for key in keys):
            raise InputError(f"samples change as they are read, so `clean` is lost; {ATTACH}")
        return [{**sample, "clean": marks[key]} for sample, key in zip(samples, keys, strict=True)]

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

    def _noisy_row(self, sample: Row, random: np.random.Generator) -> dict[str, list[int]]:
        parts = _unpacked(sample)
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
        if _key(ids) in self._clean_in_packs:
            return ids, labels
        if self._before_reply and self._before_reply in self._tokenizer.decode(ids):
            return ids, labels
        if self._shuffle:
            ids, labels = self._shuffled(ids, labels, random)
        return np.where(labels == NO_LOSS, ids, self._noise(ids, random)[0]), labels

    def _shuffled(
        self, ids: np.ndarray, labels: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each stretch of labelled text on its own, so documents that share a row stay apart."""
        pairs: list[tuple[int, int]] = []
        tokens = zip(ids.tolist(), labels.tolist(), strict=True)
        for is_text, run in groupby(
            tokens, lambda t: t[1] != NO_LOSS and t[0] not in self._special
        ):
            stretch = list(run)
            text = str(self._tokenizer.decode([token for token, _ in stretch])) if is_text else ""
            if len(sentences := split_sentences(text)) > 1:
                lead = text[: len(text) - len(text.lstrip())]
                text = lead + " ".join(sentences[n] for n in random.permutation(len(sentences)))
                options = {"add_special_tokens": False, "split_special_tokens": True}
                stretch = [(token, token) for token in self._tokenizer(text, **options).input_ids]
            pairs += stretch
        return tuple(np.array(pairs).T)


def _marks_by_tokens(data: Samples) -> dict[int, bool]:
    """Each sample's `clean`, or nothing if none is. Of two equal samples, a clean one decides."""
    columns = getattr(data, "column_names", None)
    is_computed = getattr(data, "format", {}).get("type") == "custom"  # by `set_transform`
    if columns and "clean" not in columns and not is_computed:
        return {}
    if isinstance(data, IterableDataset) or not isinstance(data, Sized):
        raise InputError(f"Trainer drops `clean`, and a stream cannot be searched for it; {ATTACH}")
    marks: dict[int, bool] = {}
    for index in range(len(data)):
        sample = data[index]
        key = _key(_ids_and_labels(sample)[0])
        marks[key] = marks.get(key, False) or bool(sample.get("clean"))
    return marks if any(marks.values()) else {}


def _clean_in_packs(trainer: "SFTTrainer", data: "Dataset | None") -> set[int]:
    """TRL prepares the clean samples once more, so they are tokenised and cut as in its rows."""
    if data is None or "seq_lengths" in (first := next(iter(data))):
        raise InputError(
            "packing has dropped any `clean`; call `attach(trainer, data)` with the data set that "
            "the trainer was given"
        )
    if "clean" not in first:
        return set()
    if not hasattr(data, "__len__"):
        raise InputError("packing drops `clean`, and a stream cannot be searched for it")
    if not (clean := data.filter(bool, input_columns="clean")):
        return set()
    settings = trainer.processing_class, trainer.args, True, trainer._formatting_func
    packed = trainer._prepare_dataset(clean, *settings, "clean")  # type: ignore[arg-type]
    return {_key(ids) for row in packed for ids, _ in _unpacked(row)}


def _unpacked(row: Row) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each sample's ids and labels. TRL packs several into a row, and gives their `seq_lengths`."""
    ids, labels = _ids_and_labels(row)
    starts = np.cumsum(row.get("seq_lengths", [len(ids)]))[:-1]
    return list(zip(np.split(ids, starts), np.split(labels, starts), strict=True))


def _key(ids: np.ndarray) -> int:
    return hash(ids.tobytes())


def _ids_and_labels(sample: Row) -> tuple[np.ndarray, np.ndarray]:
    """Without padding."""
    if "input_ids" not in sample:
        raise InputError("a sample has no input_ids; tokenise the data set first")
    ids = np.asarray(sample["input_ids"], np.int64)
    real = np.asarray(sample.get("attention_mask", np.ones_like(ids)), bool)
    return ids[real], np.asarray(sample.get("labels", ids), np.int64)[real]


def _before_reply(tokenizer: PreTrainedTokenizerBase) -> str:
    """What the chat template puts between a user's turn and the reply."""
    if not tokenizer.chat_template:
        return ""
    turns = [{"role": "user", "content": "\0"}, {"role": "assistant", "content": "\0"}]
    return str(tokenizer.apply_chat_template(turns, tokenize=False)).split("\0")[1].strip()

"""D-AR's noise: input tokens replaced by random ones."""

import numpy as np
from numpy.typing import ArrayLike
from transformers import PreTrainedTokenizerBase


class TokenReplacement:
    """Special tokens are neither replaced nor drawn, since they would end or start a sample."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, share: float) -> None:
        special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
        self._is_ordinary = np.ones(len(tokenizer), bool)
        self._is_ordinary[[token for token in special if token < len(tokenizer)]] = False
        self._ordinary, self._share = np.flatnonzero(self._is_ordinary), share

    def __call__(
        self, ids: ArrayLike, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The noisy ids, and which of them were replaced."""
        ids = np.asarray(ids, np.int64)
        replaced = (random.random(len(ids)) < self._share) & self._is_ordinary[ids]
        drawn = self._ordinary[random.integers(len(self._ordinary), size=len(ids))]
        return np.where(replaced, drawn, ids), replaced

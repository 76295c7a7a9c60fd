"""Okapi BM25, exact, for many queries on one set of texts.

bm25s would import JAX, which then claims a GPU, and it scores every text for every query. Here a
query scores only the texts that hold one of its rare words, and the best by its common ones.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import regex
from scipy import sparse

from posbias.tasks.words import UNSPACED

K1, B = 1.5, 0.75
COMMON = 1 / 64  # the share of the texts that hold a common word

_RUN = re.compile(r"\w+")
_BEYOND_RUNS = regex.compile(rf"(?V1){UNSPACED}|\p{{M}}")  # \w+ would join these, or cut at them
_TERM = regex.compile(rf"(?V1)((?:{UNSPACED}\p{{M}}*)+)|[[\p{{L}}\p{{N}}\p{{M}}_]--{UNSPACED}]+")


def terms(text: str) -> list[str]:
    """Words; and in a script without spaces, characters and pairs of them."""
    text = text.casefold()
    composed = unicodedata.normalize("NFC", text)
    if text.isascii() or len(_BEYOND_RUNS.findall(composed)) < len(composed) / 20:
        # Stored runs depend on these terms, so a word with a loose accent is only added to them.
        runs = _RUN.findall(text)
        return runs if composed == text else runs + sorted({*_RUN.findall(composed)} - {*runs})
    found = []
    for term in _TERM.finditer(composed):
        run = term[1]
        found += [*run, *(run[n : n + 2] for n in range(len(run) - 1))] if run else [term[0]]
    return found


class BM25:
    def __init__(self, texts: Sequence[str]) -> None:
        self._size = len(texts)
        self._columns: dict[str, int] = {}
        by_text = [
            np.array([self._columns.setdefault(t, len(self._columns)) for t in terms(text)], int)
            for text in texts
        ]
        rows = np.repeat(np.arange(len(texts)), [len(columns) for columns in by_text])
        columns = np.concatenate([np.empty(0, int), *by_text])
        shape = len(texts), len(self._columns)
        weights = sparse.csc_array((np.ones(len(rows)), (rows, columns)), shape)  # counts so far

        # Runs of letters, so that a name in Chinese does not make an English text long.
        lengths = np.array([len(_RUN.findall(text.casefold())) for text in texts])
        holders, counts = np.diff(weights.indptr), weights.data
        rarity = np.log1p((len(texts) - holders + 0.5) / (holders + 0.5))
        damping = K1 * (1 - B + B * lengths[weights.indices] / (lengths.mean() if rows.size else 1))
        weights.data = np.repeat(rarity, holders) * counts * (K1 + 1) / (counts + damping)
        self._weights = weights  # [texts, terms]
        common = np.flatnonzero(holders > max(COMMON * len(texts), 8))
        self._common = dict(zip(common.tolist(), weights[:, common].T.toarray(), strict=True))
        self._rounded = {t: (64 * row).astype(np.uint16) for t, row in self._common.items()}
        self._best_by_common = lru_cache(4096)(self._best_of_all)

    def ranking(self, query: str) -> Iterator[tuple[int, float]]:
        """The indices of all texts with their scores, best first. Ties keep the texts' order."""
        known, given, count = self._known(query), 0, 32
        common = tuple(term for term in known if term in self._common)
        while given < self._size:
            # Any other text has no rare word, and `count` texts beat it by the common ones alone.
            texts, scores = self._scores(known, self._best_by_common(common, count))
            best = _best(scores, count)[given:]
            yield from zip(texts[best].tolist(), scores[best].tolist(), strict=True)
            given, count = count, count * 8

    def scores(self, query: str, texts: Sequence[int]) -> list[float]:
        scored, scores = self._scores(self._known(query), np.array(texts, int))
        return scores[np.searchsorted(scored, texts)].tolist()

    def _known(self, query: str) -> list[int]:
        return [self._columns[term] for term in terms(query) if term in self._columns]

    def _scores(self, known: list[int], also: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the texts that hold a rare term, and `also` of these, in the texts' order."""
        starts, holders = self._weights.indptr, self._weights.indices
        rare = {t: slice(starts[t], starts[t + 1]) for t in known if t not in self._common}
        texts = np.sort(np.concatenate([also, *(holders[span] for span in rare.values())]))
        texts = texts[np.diff(texts, prepend=-1) > 0]
        scores = np.zeros(len(texts))
        for term in known:
            if span := rare.get(term):
                scores[np.searchsorted(texts, holders[span])] += self._weights.data[span]
            else:
                scores += self._common[term][texts]
        return texts, scores

    def _best_of_all(self, common: tuple[int, ...], count: int) -> np.ndarray:
        """Rounded weights in 16 bits first rule out nearly all, at a fraction of the cost."""
        rough: np.ndarray = np.zeros(self._size, np.uint16 if len(common) < 90 else np.uint32)
        for term in common:
            rough += self._rounded[term]
        # Each column's best is another text, so at least `count` texts reach `least`.
        width = 32 * count
        bests = rough[: self._size // width * width].reshape(-1, width).max(axis=0, initial=0)
        least = int(np.sort(bests, kind="stable")[-count]) - len(common)  # less the rounding
        texts = np.flatnonzero(rough >= max(least, 0))
        scores = np.zeros(len(texts))
        for term in common:
            scores += self._common[term][texts]
        return texts[_best(scores, count)]


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """As a stable sort would give them, without sorting all."""
    least = -np.partition(-scores, count - 1)[count - 1] if count < len(scores) else -np.inf
    above = np.flatnonzero(scores > least)
    above = above[np.argsort(-scores[above], kind="stable")]
    return np.concatenate([above, np.flatnonzero(scores == least)[: count - len(above)]])

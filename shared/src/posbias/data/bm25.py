"""Okapi BM25 on a sparse matrix. (bm25s would import JAX, which then claims a GPU.)"""

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse

K1, B = 1.5, 0.75


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


class BM25:
    def __init__(self, texts: Sequence[str]) -> None:
        self._columns: dict[str, int] = {}
        rows, columns = [], []
        for row, text in enumerate(texts):
            for word in _words(text):
                rows.append(row)
                columns.append(self._columns.setdefault(word, len(self._columns)))
        shape = len(texts), len(self._columns)
        counts = sparse.coo_array((np.ones(len(rows)), (rows, columns)), shape)
        counts.sum_duplicates()

        lengths = np.bincount(rows, minlength=len(texts))
        holders = np.bincount(counts.col, minlength=shape[1])
        rarity = np.log1p((len(texts) - holders + 0.5) / (holders + 0.5))
        damping = K1 * (1 - B + B * lengths[counts.row] / lengths.mean())
        counts.data = rarity[counts.col] * counts.data * (K1 + 1) / (counts.data + damping)
        self._weights = counts.tocsc()  # [texts, words]

    def scores(self, query: str) -> np.ndarray:
        known = [self._columns[word] for word in _words(query) if word in self._columns]
        return self._weights[:, known].sum(axis=1)

    def ranking(self, query: str) -> np.ndarray:
        """Indices of all texts, best first; ties keep the texts' order."""
        return np.argsort(-self.scores(query), kind="stable")

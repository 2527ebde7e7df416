"""Read linear leaves. The tree node finds each tree's leaf, and another node evaluates it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.graph import Columns, apply, row_total
from ort_treeop.conversion.readers.lightgbm.booster import BoostedTrees, LinearLeaves
from ort_treeop.forest.forest import check_range
from ort_treeop.forest.limits import check_count

_MAX_LEAVES = 2**24  # Leaf numbers pass through float32.
_MAX_TERMS_IN_A_LEAF = 4096


class LinearModel:
    """Hold the linear leaves of all the trees, numbered from 0 in order."""

    def __init__(self, trees: BoostedTrees, n_features: int, n_scores: int) -> None:
        self._is_leaf, self._n_scores = trees.left < 0, n_scores
        self._fallback = trees.value[self._is_leaf]
        values = np.split(self._fallback, self.leaf_numbers()[np.cumsum(trees.sizes)[:-1] - 1] + 1)
        parts = [own or _constant(value) for own, value in zip(trees.linear, values, strict=True)]
        self._leaves = LinearLeaves(*map(np.concatenate, zip(*parts, strict=True)))
        check_range("a linear leaf's feature", self._leaves.feature, n_features)
        check_count("linear leaves", len(self._fallback), _MAX_LEAVES)
        longest = int(self._leaves.n_terms.max())
        check_count("terms in one linear leaf", longest, _MAX_TERMS_IN_A_LEAF, least=0)

    def leaf_numbers(self) -> NDArray[np.int64]:
        """Give the number that each node outputs if it is a leaf."""
        return np.cumsum(self._is_leaf) - 1

    def margins(self, rows: Columns, numbers: Columns) -> Columns:
        """Give the margins, from the features and `[N, trees]` leaf numbers."""
        values = self._values(rows, numbers)
        return apply("interleaved_sums", values, width=self._n_scores, count=self._n_scores)

    def own_margins(self, rows: Columns, numbers: Columns) -> Columns:
        """Give them as LightGBM adds them up."""
        return row_total(self._values(rows, numbers), self._n_scores)

    def _values(self, rows: Columns, numbers: Columns) -> Columns:
        tables: dict[str, Any] = {"leaves": self._leaves, "fallbacks": self._fallback}
        return apply("linear_leaves", rows, numbers, width=len(numbers), **tables)


def _constant(value: NDArray[np.float64]) -> LinearLeaves:
    return LinearLeaves(value, np.zeros(len(value), np.int64), np.empty(0, np.int64), np.empty(0))

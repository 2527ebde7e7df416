"""Turn LightGBM's rules for zeros, NaN and categories into tests that a tree node can make."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ort_treeop.columns.graph import Columns, apply, side_by_side
from ort_treeop.conversion.readers.lightgbm.booster import (
    CATEGORICAL,
    DEFAULT_LEFT,
    MISSING_MASK,
    MISSING_TYPES,
    BoostedTrees,
)
from ort_treeop.forest.forest import Mode, TreeArrays, check_range

ZERO = float(np.float32(1e-35))
"""LightGBM takes any value this close to 0 as 0."""


class Splits:
    """Translate the trees of one model.

    Where a split takes zero as missing and that changes its side, it reads a copy of its column,
    appended to the input, in which zeros are NaN.
    """

    def __init__(self, trees: BoostedTrees, n_features: int) -> None:
        check_range("a split's feature", trees.feature, n_features)
        self._trees, self._n_features = trees, n_features
        self._diverted = np.flatnonzero(_diverts_zero(trees))
        self.copied_columns = np.unique(trees.feature[self._diverted])

    def arrays(self, value: ArrayLike, targets: ArrayLike) -> TreeArrays:
        """Give the trees, with a value for each node and a target for each tree."""
        trees, diverted = self._trees, self._diverted
        is_set = trees.decision & CATEGORICAL != 0
        nan_is_zero = trees.decision & MISSING_MASK == MISSING_TYPES["None"]
        zero_is_left = trees.threshold >= 0
        missing_left = np.where(nan_is_zero, zero_is_left, trees.decision & DEFAULT_LEFT != 0)
        # A threshold inside the band of zeros moves to the band's edge.
        threshold, inside = trees.threshold.copy(), np.abs(trees.threshold) <= ZERO
        threshold[inside] = ZERO
        threshold[inside & ~zero_is_left] = np.nextafter(-ZERO, -np.inf)
        feature = trees.feature.copy()
        copy = np.searchsorted(self.copied_columns, feature[diverted])
        feature[diverted] = self._n_features + copy
        return TreeArrays(
            true_child=trees.left,
            false_child=trees.right,
            feature=feature,
            threshold=threshold,
            value=value,
            mode=np.where(is_set, np.uint8(Mode.MEMBER), np.uint8(Mode.LEQ)),
            missing_true=missing_left & ~is_set,
            sets=trees.sets,
            cover=trees.n_rows,
            node_id=trees.leaf_number,
            sizes=trees.sizes,
            target_shift=targets,
        )

    def with_copies(self, rows: Columns) -> Columns:
        if len(self.copied_columns) == 0:
            return rows
        return side_by_side(
            [rows, apply("missing_if_within", rows[self.copied_columns], limit=ZERO)]
        )


def _diverts_zero(trees: BoostedTrees) -> NDArray[np.bool_]:
    zero_is_missing = trees.decision & (MISSING_MASK | CATEGORICAL) == MISSING_TYPES["Zero"]
    return zero_is_missing & ((trees.threshold >= 0) != (trees.decision & DEFAULT_LEFT != 0))

"""Say how far a right answer may lie from the trainer's."""

import math
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.model import Model
from ort_treeop.conversion.tree_sum import TreeSum
from ort_treeop.forest.forest import Forest
from ort_treeop.forest.shape import largest_below
from ort_treeop.metadata import Metadata
from ort_treeop.verify.probes.difference import DEFAULT_TOLERANCE

_TRAINERS = ("sklearn", "xgboost", "lightgbm", "catboost")

FLOAT32_ROUNDING = 2.0**-22
"""This is four times the most that rounding to float32 changes a number, relative to its size."""


def methods_with_own_bits(model: Model) -> set[str]:
    """Name the methods for which Predictor promises the trainer's own bits."""
    metadata = model.metadata
    # For other processors, the trainers' compilers may fuse a multiplication with an addition.
    if metadata.trainer not in _TRAINERS or platform.machine() not in ("x86_64", "AMD64"):
        return set()
    results = {
        "predict": {"label": "winner", "prediction": "prediction"}.get(
            metadata.predict_returns, "probabilities"
        ),
        "predict_proba": "probabilities",
        "decision_function": "margins" if "margins" in model.head else "scores",
    }
    return {
        method
        for method, name in results.items()
        if name in model.head and not any(column.inexact_step for column in model.head[name])
    }


class Tolerance:
    """The tolerance is `1e-5 * max(floor, |value|)`, and more only where sums are in float32."""

    def __init__(
        self, metadata: Metadata, dtype: np.dtype, forests: Sequence[Forest], tree_sum: TreeSum
    ) -> None:
        # A floor of 1 would hide any fault of a model whose targets are millionths.
        weights = [np.abs(forest.weight_value).max(initial=0) for forest in forests]
        is_regression = metadata.task == "regression"
        self._floor = min(1.0, max(weights, default=1.0)) if is_regression else 1.0

        is_float32 = metadata.answer_dtype == "float32"  # The trainer rounds after every tree.
        as_read = [term.forest for term in tree_sum.terms] or forests
        roundings = sum(len(each.roots) for each in as_read if is_float32 or _is_float32(each))
        self.relative = DEFAULT_TOLERANCE + FLOAT32_ROUNDING * roundings * is_float32
        self._drift = FLOAT32_ROUNDING * math.sqrt(roundings + (dtype == np.float32))
        self._terms: Any = largest_sum(tree_sum) if self._drift else 0.0
        self._is_scaled = bool(tree_sum.wrappers or not tree_sum.terms)

    def of_probabilities(self, values: NDArray[Any]) -> NDArray[np.float64]:
        return self.relative * np.maximum(self._floor, _sizes(values))

    def of_sums(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the tolerance of sums, which carry the rounding of any large terms that cancel."""
        if self._drift and self._is_scaled and len(values):
            # A wrapper may scale the trees' sum, and then only its answers show the unit.
            self._terms = np.maximum(self._terms, np.quantile(_sizes(values), 0.9, axis=0))
        return self.of_probabilities(values) + self._drift * self._terms


def largest_sum(tree_sum: TreeSum) -> float:
    """Add up the sizes of the base and of each tree's largest leaf."""
    total = 0.0
    for each in tree_sum.terms:
        forest, leaves = each.forest, np.zeros(len(each.forest.mode))
        np.maximum.at(leaves, forest.weight_node, _sizes(forest.weight_value))
        trees = largest_below(forest, leaves)[forest.roots].sum()
        total += trees * np.abs(each.scale).max() + np.abs(each.base).max()
    return total


def _is_float32(forest: Forest) -> bool:
    """Say whether all leaves fit float32, which marks a trainer that adds in it, like XGBoost."""
    with np.errstate(over="ignore"):
        return np.array_equal(forest.weight_value.astype(np.float32), forest.weight_value)


def _sizes(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.where(np.isfinite(values), np.abs(values), 0)

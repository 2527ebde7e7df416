"""Combine the answers of a meta-estimator's members, in the order that NumPy does."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ort_treeop.columns import links
from ort_treeop.columns.graph import Columns, apply, inexact, row_total, side_by_side, times, where
from ort_treeop.conversion.model import Head, Model
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.tree_model import argmax
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import REFUSED, Metadata

_LANES, _BLOCK = 8, 128
"""NumPy adds a row in so many sums side by side, and halves one that is longer than a block."""

_OUTPUTS = {
    "predict": "prediction",
    "predict_proba": "probabilities",
    "decision_function": "margins",
}


class Result:
    """Hold a member's answers, on the columns that it was given."""

    def __init__(self, model: Model, estimator: Any) -> None:
        self.head, self.metadata, self.tree_sum = model.head, model.metadata, model.tree_sum
        self.estimator = estimator

    @property
    def winner(self) -> Columns:
        """Give the label's position among the classes."""
        return self._output("winner", "label")

    @property
    def margins(self) -> Columns | None:
        return self.of("decision_function") if "margins" in self.head else None

    def of(self, method: str) -> Columns:
        """Give what a method does. A classifier's `predict` must give numbers."""
        if method == "predict" and self.metadata.classes:
            if any(isinstance(label, str) for label in self.metadata.classes[0]):
                raise TreeOpError(f"the {name_of(self.estimator)}'s labels are text, not numbers")
            return self.by_winner(np.array(self.metadata.classes).T)
        return self._output(_OUTPUTS[method], method).cast("float64")

    def positive(self, method: str) -> Columns:
        """Give what a method does, but only the second of two probabilities."""
        result = self.of(method)
        return result[1] if method == "predict_proba" and len(result) == 2 else result

    def by_winner(self, table: Any) -> Columns:
        """Give the table's row for each label."""
        return apply("rows_of", self.winner, width=table.shape[1], precision="float64", table=table)

    def _output(self, name: str, method: str) -> Columns:
        if len(self.metadata.classes) > 1:
            raise TreeOpError(
                f"a {name_of(self.estimator)} with several outputs cannot be a member"
            )
        if name not in self.head:
            raise TreeOpError(f"the {name_of(self.estimator)}'s {method} does not convert")
        return self.head[name]


def classified(
    metadata: Metadata,
    probabilities: Columns | None,
    winner: Columns | None = None,
    margins: Columns | None = None,
) -> Head:
    """Give a classifier's head. By default the likeliest class wins."""
    if winner is None:
        assert probabilities is not None
        winner = argmax(probabilities)
    shown = None if metadata.proba_layout == "none" else probabilities
    head = {"winner": winner, "probabilities": shown, "margins": margins}
    return {name: columns for name, columns in head.items() if columns is not None}


def refused_by_any(results: Sequence[Result]) -> Head:
    flags = [result.head[REFUSED] for result in results if REFUSED in result.head]
    return (
        {REFUSED: functools.reduce(functools.partial(apply, "logical_or"), flags)} if flags else {}
    )


def winner_by_margins(margins: Columns) -> Any:
    return argmax(margins) if len(margins) > 1 else margins > 0


def softmax(margins: Columns, dtype: str = "float64") -> Columns:
    return links.either(links.softmax, functools.partial(links.numpy_softmax, dtype=dtype), margins)


def shares(amounts: Columns, if_all_zero: float) -> Columns:
    total = _numpy_total(amounts)
    return where(apply("equal", total, 0), if_all_zero, amounts / total)


def _numpy_total(row: Columns) -> Any:
    """Add up the columns as `numpy.sum` adds a row that lies together in memory."""
    count = len(row)
    if count < _LANES:
        return row_total(row)
    if count > _BLOCK:
        half = count // 2 // _LANES * _LANES
        return _numpy_total(row[:half]) + _numpy_total(row[half:])
    whole = count // _LANES * _LANES
    sums = row_total(row[:whole], _LANES)
    while len(sums) > 1:
        sums = sums[::2] + sums[1::2]
    return row_total(side_by_side([sums, row[whole:]]))


def by_members(result: Columns, count: int, dtype: str) -> Columns:
    """Mark the result of a sum along a row that has a column for each of so many members."""
    step = "a long sum, which NumPy adds in another order for one row than for several"
    return result if count < _LANES else inexact(result, step, dtype)


def weighted_total(values: Sequence[Columns], weights: Any = None) -> Columns:
    if weights is not None:
        values = [value * weight for value, weight in zip(values, weights, strict=True)]
    return apply("total", *values)


def mean(values: Sequence[Columns], weights: Any = None, precision: Any = "float64") -> Any:
    if len(values) == 1 and weights is None:
        return values[0]
    weights = None if weights is None else np.array(weights, precision)
    total = weighted_total([each.cast(precision) for each in values], weights)
    return total / (len(values) if weights is None else np.sum(weights))


def spread(values: Columns, positions: Any, width: int) -> Columns:
    """Put the columns at these positions of a wider matrix of zeros."""
    is_whole = np.array_equal(positions, np.arange(width))
    return values if is_whole else times(values, np.eye(width)[positions])

"""Match LightGBM's pandas category lists to their columns, which its files do not record.

The lists are in the order of their columns. Those need not be the categorical ones: an ordered
category is a numeric column, and a column of plain integers may be named as categorical.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.model import Example
from ort_treeop.conversion.readers.lightgbm.booster import CATEGORICAL, Booster
from ort_treeop.metadata import CategoryTable, category_table, is_word


def read_categories(
    booster: Booster, names: Sequence[str] | None, example: Example | None
) -> tuple[CategoryTable, ...]:
    """Make the category tables. If a table's column is unknown, the rows to score decide it."""
    lists = booster.pandas_categories
    if not all(isinstance(values, list) for values in lists):
        raise ValueError("pandas_categorical is not a list of lists")
    if not lists:
        return ()
    ranges = _Ranges(booster)
    columns = _from_example(example, len(booster.feature_names), names)
    if len(columns) != len(lists) or not all(map(ranges.fits, lists, columns)):
        columns = ranges.place(lists)
    return tuple(map(category_table, columns, lists))


def _from_example(example: Example | None, count: int, names: Sequence[str] | None) -> list[Any]:
    types = [] if example is None else example.column_types(count, names)
    return [
        column
        for column, found in enumerate(types)
        if found is not None and (found.categories is not None or found.dtype == object)
    ]


class _Ranges:
    """Tell which columns could hold a list's codes, from the values that training saw in them."""

    def __init__(self, booster: Booster) -> None:
        count = len(booster.feature_names)
        self._is_categorical, self._largest = np.zeros(count, bool), np.zeros(count)
        for column, seen in booster.columns.items():
            self._is_categorical[column] = seen.is_categorical
            is_whole = seen.least.is_integer() and seen.largest.is_integer() and seen.least >= 0
            self._largest[column] = seen.largest if seen.is_categorical or is_whole else np.inf
        trees = booster.trees
        twice = 2 * trees.threshold  # A split on codes lies midway between two of them.
        is_off = (np.abs(twice - twice.round()) > 1e-6) & (trees.decision & CATEGORICAL == 0)
        self._largest[trees.feature[is_off]] = np.inf

    def fits(self, values: list[Any], column: Any = slice(None)) -> Any:
        return self._largest[column] < max(len(values), 1)

    def place(self, lists: list[list[Any]]) -> list[int | None]:
        columns = _forced([self.fits(values) for values in lists])
        return (
            _forced([self._is_likely(values) for values in lists]) if None in columns else columns
        )

    def _is_likely(self, values: list[Any]) -> Any:
        """Rule out a numeric column that ends short of the last code."""
        reaches_last = self._largest == len(values) - 1
        # In the wrong place, words could only cause a refusal. Numbers need more evidence: a
        # categorical column in which training saw these very codes.
        if any(map(is_word, values)) or (self._is_categorical & reaches_last).any():
            return self.fits(values) & (self._is_categorical | reaches_last)
        return self.fits(values)


def _forced(allowed: list[NDArray[np.bool_]]) -> list[int | None]:
    """Give each list's column, where its earliest and its latest possible one are the same."""
    count = len(allowed[0])
    earliest = _earliest(allowed)
    if earliest is None:
        return [None] * len(allowed)
    from_the_end = _earliest([mask[::-1] for mask in reversed(allowed)]) or []
    pairs = zip(earliest, reversed(from_the_end), strict=True)
    return [first if first == count - 1 - last else None for first, last in pairs]


def _earliest(allowed: list[NDArray[np.bool_]]) -> list[int] | None:
    columns, start = [], 0
    for mask in allowed:
        if not mask[start:].any():
            return None
        columns.append(start + int(mask[start:].argmax()))
        start = columns[-1] + 1
    return columns

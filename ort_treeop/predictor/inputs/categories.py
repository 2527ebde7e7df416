"""Recode categories to the positions that a model was trained with."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable, xgboost_names
from ort_treeop.predictor.inputs.casts import as_float, as_text, distinct_values, map_cells
from ort_treeop.predictor.inputs.catboost_hash import catboost_hash
from ort_treeop.predictor.inputs.columns import CellError, Column


class Recoder:
    """Looks up one column's values in its category table."""

    def __init__(self, table: CategoryTable) -> None:
        self.table = table
        self.holds_text = table.value_type in ("string", "catboost_hash", "xgboost_bytes")
        self._hashed = table.value_type == "catboost_hash"
        as_key = str if table.value_type == "string" else lambda value: value
        self._positions: dict[Any, int] = {as_key(v): i for i, v in enumerate(table.values)}

    def knows(self, text: str) -> bool:
        return self._key(text) in self._positions

    def recode(self, column: Column) -> NDArray[np.float64]:
        if self.table.value_type == "xgboost_bytes":
            return self._with_xgboost_names(column).recode(column)
        return map_cells(column, self._position, np.float64)

    def _with_xgboost_names(self, column: Column) -> "Recoder":
        """XGBoost garbles names beyond ASCII, so only the training categories can identify them."""
        values, codes = distinct_values(column)
        given = [value for value in values if isinstance(value, str)]
        names = xgboost_names(self.table, given)
        if names != tuple(given):
            names = xgboost_names(self.table, sorted(given))
        if len(codes) and any("\udc80" <= letter <= "\udcff" for letter in "".join(names)):
            raise CellError(
                0,
                "XGBoost stored this column's category names garbled, as they are not ASCII: "
                "give the column a category type with exactly the categories of the training data",
            )
        return Recoder(dataclasses.replace(self.table, values=names, value_type="string"))

    def _position(self, value: Any) -> float:
        if value is None and not self._hashed:
            return np.nan
        key = self._key(value)
        if key in self._positions:
            return self._positions[key]
        if self._has_only_words and _is_numeral(key):
            # Taken as unseen, a column of codes would give plausible and wrong predictions.
            raise TreeOpError(
                f"{value!r} is a number, but the model's categories are text, such as "
                f"{self.table.values[0]!r}: a table holds the categories, not their codes"
            )
        if self.table.unseen == "error":
            raise TreeOpError(f"the category {value!r:.80} was not in the training data")
        return np.nan if self.table.unseen == "missing" else -1

    def _key(self, value: Any) -> Any:
        if self._hashed:
            return catboost_hash(as_text(value))
        if self.holds_text:
            return str(value) if str(value) in self._positions else as_text(value)
        return value if isinstance(value, int | np.integer) else as_float(value)

    @functools.cached_property
    def _has_only_words(self) -> bool:
        is_words = self.table.value_type == "string" and self.table.arrays_hold == "codes"
        return is_words and bool(self._positions) and not any(map(_is_numeral, self._positions))


def _is_numeral(text: str) -> bool:
    return text.removeprefix("-").removesuffix(".0").isdecimal()

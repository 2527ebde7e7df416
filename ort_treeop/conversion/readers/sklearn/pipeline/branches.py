"""Record a function of one cell or one row, as `apply` calls it, by following each branch."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ort_treeop.columns.types import TypeOf
from ort_treeop.conversion.readers.sklearn.pipeline.stand_in import DECIDE, StandIn
from ort_treeop.errors import TreeOpError

_MOST_RUNS = 256


class _Undecided(BaseException):
    """A run has come to a test for which it has no answer yet."""


class Row(StandIn):
    """This stands for the Series that `apply(axis=1)` passes."""

    def __init__(self, cells: Mapping[Any, Any]) -> None:
        self._cells = cells

    def __array_ufunc__(self, *_: Any, **__: Any) -> Any:
        raise TreeOpError("a row's cells convert one at a time")

    def __getitem__(self, name: Any) -> Any:
        return self._cells[name]

    def __getattr__(self, name: str) -> Any:
        import pandas as pd

        is_cell = name in self._cells and not hasattr(pd.Series, name)
        return self[name] if is_cell else super().__getattr__(name)


def as_cell(part: Any, type_of: TypeOf) -> Any:
    """Give a column's stand-in as a value of this type, which `+=` does not change."""
    cell = copy.copy(part)
    if hasattr(cell, "trace"):
        cell.trace = cell.trace._replace(changes_in_place=False)
        cell.column = cell.column._replace(held_as=type_of)
    return cell


def with_operands(function: Any, operands: Sequence[Any], options: Any) -> Callable[[Any], Any]:
    if not callable(function):
        raise TreeOpError("apply converts with one function")
    return lambda given: _rebound(function)(given, *operands, **options)


def on_each_cell(function: Callable[[Any], Any], part: Any, origin: Any) -> Any:
    """Record `Series.map` of a function, which gets Python's own numbers."""
    return on_each_row(function, as_cell(part, "float64"), origin)


def _rebound(function: Any) -> Any:
    # That module builds every kind of stand-in, so it cannot be imported before them.
    from ort_treeop.conversion.readers.sklearn.pipeline.rebinding import rebound

    return rebound(function)


def on_each_row(function: Callable[[Any], Any], given: Any, origin: Any) -> Any:
    """Give the column of a function's results. `origin` is any column of the same rows."""
    runs = itertools.count()

    def result(*answers: bool) -> Any:
        if next(runs) > _MOST_RUNS:
            raise TreeOpError("the function has too many branches: use np.select or map")
        left = list(answers)

        def decide(test: Any) -> bool:
            if not left:
                raise _Undecided(test)
            return left.pop(0)

        token = DECIDE.set(decide)
        try:
            found = _rebound(function)(given)
            return np.nan if found is None else found
        except _Undecided as undecided:
            (test,) = undecided.args
        finally:
            DECIDE.reset(token)
        return origin.chosen(test, result(*answers, True), result(*answers, False))

    found = result()
    if not hasattr(found, "column"):
        return found if isinstance(found, StandIn) else origin.constant(found)
    return origin.with_column(found.column, found.is_truth or found.column.type == "bool")

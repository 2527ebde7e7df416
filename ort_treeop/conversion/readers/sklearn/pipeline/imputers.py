"""SimpleImputer and MissingIndicator, on numbers or text."""

import dataclasses
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.sklearn.categories import is_nan
from ort_treeop.conversion.readers.sklearn.fitted import plain
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    MatrixColumn,
    require_exact,
    side_by_side,
)
from ort_treeop.errors import TreeOpError


def impute(imputer: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    kept = [n for n, statistic in enumerate(plain(imputer.statistics_)) if not is_nan(statistic)]
    parts = [_filled(imputer, matrix.select(kept), kept, inputs)] if kept else []
    if imputer.add_indicator:
        parts.append(indicate(imputer.indicator_, matrix, inputs))
    return side_by_side(matrix, parts, sparse=matrix.sparse)


def _filled(imputer: Any, matrix: Matrix, kept: list[int], inputs: Inputs) -> Matrix:
    """Fill numbers in the graph, and leave text for the encoder that must follow."""
    # Since 1.8, scikit-learn first casts the statistics to the type that it was fitted on.
    statistics = imputer.statistics_[kept]
    fills = plain(statistics.astype(getattr(imputer, "_fill_dtype", statistics.dtype)))
    dtype = np.dtype(np.float64) if imputer._fit_dtype.kind == "O" else matrix.stored
    marker, columns = _marker(imputer), []
    for column, fill in zip(matrix.columns, fills, strict=True):
        if isinstance(fill, str):
            texts = {marker: fill, **column.fills}
            columns.append(dataclasses.replace(column, dtype=dtype, fills=texts))
        else:
            inputs.use_as_numbers([column], imputer)
            columns.append(MatrixColumn(dtype, inexact_step=column.inexact_step))
    name, graph = matrix.value_as(dtype), matrix.graph
    is_number = [not isinstance(fill, str) for fill in fills]
    if any(is_number) and not isinstance(marker, str):
        gaps = graph.add("And", _gaps(imputer, matrix), graph.constant(is_number, bool))
        numbers = [0 if isinstance(fill, str) else fill for fill in fills]
        name = graph.add("Where", gaps, graph.constant(numbers, dtype), name)
    return matrix.followed_by(name, dtype, columns, sparse=matrix.sparse)


def indicate(indicator: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    if len(indicator.features_) == 0:
        return matrix.emptied()
    source = matrix.select(indicator.features_)
    if _marker(indicator) is None:
        inputs.use_gaps(source.columns)
    else:
        inputs.use_as_numbers(source.columns, indicator)
    columns = [MatrixColumn(np.dtype(bool))] * len(source.columns)
    sparse = matrix.sparse if indicator.sparse == "auto" else indicator.sparse
    return source.followed_by(_gaps(indicator, source), bool, columns, sparse=sparse)


def _marker(step: Any) -> Any:
    """The value that stands for a missing one; None for NaN, None and pandas' NA alike."""
    (value,) = plain([step.missing_values])
    return value if isinstance(value, str | int | float) and not is_nan(value) else None


def _gaps(step: Any, matrix: Matrix) -> str:
    marker = _marker(step)
    if isinstance(marker, str):
        raise TreeOpError(f"an indicator of the text {marker!r} does not convert: use NaN instead")
    if marker is None:
        return matrix.graph.add("IsNaN", matrix.name)
    require_exact(matrix.columns, step)
    return matrix.graph.add("Equal", matrix.name, marker)

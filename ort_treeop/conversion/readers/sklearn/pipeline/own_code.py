"""Convert a user's function, or the `transform` of a user's class, by running it on stand-ins."""

import linecache
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ort_treeop.columns.graph import Column, Columns
from ort_treeop.conversion.model import NoExampleError
from ort_treeop.conversion.readers.sklearn.fitted import feature_names, name_of
from ort_treeop.conversion.readers.sklearn.pipeline import foreign, numeric, rebinding
from ort_treeop.conversion.readers.sklearn.pipeline.dates import TracedTime
from ort_treeop.conversion.readers.sklearn.pipeline.frames import TracedArray, TracedFrame
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix
from ort_treeop.conversion.readers.sklearn.pipeline.tracing import (
    Trace,
    Traced,
    key_of,
    only_library,
)
from ort_treeop.errors import TreeOpError


def is_own_step(step: Any) -> bool:
    """Say whether a step's `transform` is the user's, and no library's."""
    method = getattr(type(step), "transform", None)
    return method is not None and rebinding.is_users_module(
        getattr(method, "__module__", "sklearn")
    )


def apply_own_function(step: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    function, options = rebinding.rebound(step.func), step.kw_args or {}

    def transform(rows: Any) -> Any:
        if step.validate and isinstance(rows, TracedFrame):
            rows = TracedArray.of(rows.parts())
        elif len(matrix.columns) == 1 and not hasattr(step, "n_features_in_"):
            (rows,) = rows.parts()  # A ColumnTransformer gave it one column, not a list of one.
        result = function(rows, **options)
        if isinstance(result, TracedFrame) and step.feature_names_out is not None:
            result.columns = step.get_feature_names_out()
        return result

    subject = f"the function {getattr(step.func, '__name__', name_of(step.func))}"
    return _traced(step, transform, subject, matrix, inputs)


def apply_own_step(step: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    if "skl2onnx" in sys.modules:  # The user may have given it a converter there.
        try:
            formula = foreign.through_skl2onnx(step, len(matrix.columns))
        except TreeOpError:
            pass
        else:
            return numeric.transform(step, formula, matrix, inputs)
    transform = rebinding.rebound_method(step, "transform")
    return _traced(step, transform, f"the step {name_of(step)}", matrix, inputs)


def _traced(
    step: Any, transform: Callable[[Any], Any], subject: str, matrix: Matrix, inputs: Inputs
) -> Matrix:
    try:
        if matrix.sparse:
            raise TreeOpError("it is given a sparse matrix, and only dense rows are traced")
        result = transform(_stand_in(step, matrix, inputs))
        columns = _columns_of(result, inputs)
    except Exception as error:  # The user's code, and any library that it calls, may raise any.
        remedy = (
            ". Write it with operations that convert, or give it a converter with "
            "ort_treeop.register_converter"
        ) * (not isinstance(error, NoExampleError))
        raise TreeOpError(f"cannot convert {subject}{_place(error)}: {error}{remedy}") from error
    sparse = False if isinstance(result, TracedFrame) else matrix.sparse
    return Matrix(matrix.typing, Columns.of(columns), sparse)


def _stand_in(step: Any, matrix: Matrix, inputs: Inputs) -> TracedFrame | TracedArray:
    names: Any = feature_names(step)
    if names is None and not hasattr(step, "n_features_in_"):
        typing = matrix.typing
        if all(each.alias or typing.is_users_column(each.type) for each in matrix.columns):
            names = [key_of(column, inputs) for column in matrix.columns]
    if names is None or None in names:
        trace = Trace(step, matrix.typing, inputs, changes_in_place=True)
        return TracedArray.of([Traced(trace, column) for column in matrix.columns], "array")
    trace = Trace(step, matrix.typing, inputs, only_library(step, names), changes_in_place=True)
    return TracedFrame(zip(names, (Traced(trace, each) for each in matrix.columns), strict=True))


def _columns_of(result: Any, inputs: Inputs) -> list[Column]:
    if isinstance(result, TracedFrame):
        pairs = [(name, _column_of(part)) for name, part in result.items()]
        return [
            column._replace(alias=name)
            if isinstance(name, str) and (column.source is None or key_of(column, inputs) != name)
            else column
            for name, column in pairs
        ]
    return list(map(_column_of, result.parts() if isinstance(result, TracedArray) else [result]))


def _column_of(part: Any) -> Column:
    if isinstance(part, TracedTime):
        return part.columns.at(0) if part.label == (0,) else part.astype(int).column
    if not isinstance(part, Traced):
        raise TreeOpError(f"it returns a {type(part).__name__}, not what it computes from its rows")
    return part.column


def _place(error: Exception) -> str:
    """Name the last line of the user's own code that ran."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if rebinding.is_users_module(frame.f_globals.get("__name__"))
    ]
    if isinstance(error, rebinding.UntraceableError):
        places.append(error.place)
    if not places:
        return ""
    filename, line = places[-1]
    text = linecache.getline(filename, line).strip()
    return f", at {filename}, line {line}" + (f" (`{text:.120}`)" if text else "")

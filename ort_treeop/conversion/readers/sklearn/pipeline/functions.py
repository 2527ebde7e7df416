"""Apply a FunctionTransformer of a NumPy function, which computes in each column's own type."""

from typing import Any

import numpy as np

from ort_treeop.columns.graph import Column, Columns, Node, Precision, inexact_name
from ort_treeop.columns.one_hot import sparing_one_hot
from ort_treeop.columns.types import FLOAT32, TypeOf
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    inexact_precision,
    step_precision,
)
from ort_treeop.conversion.readers.sklearn.pipeline.numpy_calls import CALLS
from ort_treeop.conversion.readers.sklearn.pipeline.own_code import apply_own_function

_UFUNCS = (np.abs, np.negative, np.square, np.sqrt, np.exp, np.log, np.log1p)


def apply_function(step: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    if step.validate:
        matrix = matrix.retyped(matrix.type("numbers"))
    if step.func is None:
        return matrix
    if step.kw_args or not any(step.func is known for known in (*_UFUNCS, np.float32)):
        return apply_own_function(step, matrix, inputs)
    inputs.use_as_numbers(matrix.columns, step)
    if step.func is not np.float32:
        return _apply(step.func, matrix)
    rounded = sparing_one_hot(Node("to_float32", (matrix.columns,), len(matrix.columns)))
    return matrix.of(rounded.held_as(FLOAT32))


def _apply(ufunc: Any, matrix: Matrix) -> Matrix:
    name, typing, whole = ufunc.__name__, matrix.typing, matrix.type("array")
    call, step = CALLS[name]._replace(others=()), f"function {name}"
    least_type = "bool" if ufunc is np.negative else ufunc(np.ones(1, bool)).dtype.name
    # The columns of one precision share a node.
    groups: dict[Precision, dict[int, TypeOf]] = {}
    for own, numbers in matrix.by_type().items():
        type_of = typing.common("each", [own, whole, least_type])
        choose_precision = step_precision if call.is_exact else inexact_precision
        precision = choose_precision(typing, call.choice(step, type_of))
        shared = precision if call.is_exact or precision == FLOAT32 else "float64"
        groups.setdefault(shared, {}).update(dict.fromkeys(numbers, type_of))

    results: dict[int, Column] = {}
    for precision, types in groups.items():
        result: Columns = call.compute(matrix.columns[list(types)].cast(precision))
        names = [(f"{name}(", n, ")") for n in range(len(types))]
        result = result.named(
            names, inexact_step=None if call.is_exact else inexact_name(step, precision)
        )
        for (number, type_of), column in zip(types.items(), result, strict=True):
            results[number] = column._replace(held_as=type_of)
    return matrix.replacing(list(results), results.values())

"""Numeric steps that we write ourselves, with scikit-learn's operations in scikit-learn's order.

skl2onnx rearranges them, or keeps their constants in float32, which moves rows across thresholds.
Each function returns a value of the table's type.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import preprocessing

from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix, require_exact
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph


def _in_place(graph: Graph, operator: str, rows: str, operand: ArrayLike) -> str:
    """NumPy's `rows op= operand`, which computes in the wider type and then rounds."""
    wide = np.result_type(graph.dtype, np.asarray(operand).dtype)
    if wide == graph.dtype:
        return graph.add(operator, rows, operand)
    result = graph.add(operator, graph.cast(rows, wide), graph.constant(operand, wide))
    return graph.cast(result, graph.dtype)


def _divide(matrix: Matrix, rows: str, scale: Any) -> str:
    if matrix.sparse:
        return _in_place(matrix.graph, "Mul", rows, 1 / scale)
    return _in_place(matrix.graph, "Div", rows, scale)


def _clip(graph: Graph, rows: str, low: float, high: float) -> str:
    # Unlike Clip, this is sure to keep NaN.
    rows = graph.add("Where", graph.add("Less", rows, low), low, rows)
    return graph.add("Where", graph.add("Greater", rows, high), high, rows)


def _standard_scaler(step: Any, matrix: Matrix) -> str:
    rows = matrix.graph.add("Sub", matrix.name, step.mean_) if step.with_mean else matrix.name
    if not step.with_std:
        return rows
    return _divide(
        matrix, rows, step.scale_ if matrix.sparse else step.scale_.astype(matrix.stored)
    )


def _robust_scaler(step: Any, matrix: Matrix) -> str:
    rows = matrix.name
    if step.with_centering:
        rows = _in_place(matrix.graph, "Sub", rows, step.center_)
    return _divide(matrix, rows, step.scale_) if step.with_scaling else rows


def _min_max_scaler(step: Any, matrix: Matrix) -> str:
    graph = matrix.graph
    rows = _in_place(graph, "Add", _in_place(graph, "Mul", matrix.name, step.scale_), step.min_)
    return _clip(graph, rows, *step.feature_range) if step.clip else rows


def _max_abs_scaler(step: Any, matrix: Matrix) -> str:
    rows = _divide(matrix, matrix.name, step.scale_)
    return _clip(matrix.graph, rows, -1, 1) if getattr(step, "clip", False) else rows


def _binarizer(step: Any, matrix: Matrix) -> str:
    require_exact(matrix.columns, step)
    graph, dtype = matrix.graph, np.result_type(matrix.stored, step.threshold)
    above = graph.add("Greater", matrix.value_as(dtype), graph.constant(step.threshold, dtype))
    return graph.cast(above, matrix.stored)


def _discretizer(step: Any, matrix: Matrix) -> str:
    require_exact(matrix.columns, step)
    graph, n_columns = matrix.graph, len(matrix.columns)
    inner = [edges[1:-1] for edges in step.bin_edges_]
    edges = np.full((n_columns, max(1, *map(len, inner))), np.nan)
    for column, each in enumerate(inner):
        edges[column, : len(each)] = each
    rows = graph.cast(matrix.value_as(step.dtype or matrix.stored), np.float64)
    rows = graph.add("Unsqueeze", rows, graph.integers([2]))
    passed = graph.add("GreaterOrEqual", rows, graph.constant(edges, np.float64))
    bins = graph.add(
        "ReduceSum", graph.cast(passed, matrix.stored), graph.integers([2]), keepdims=0
    )
    if step.encode == "ordinal":
        return bins
    wanted = np.concatenate([np.arange(count) for count in step.n_bins_])
    repeated = graph.columns(bins, np.arange(n_columns).repeat(step.n_bins_))
    return graph.cast(graph.add("Equal", repeated, wanted), matrix.stored)


def _polynomial_features(step: Any, matrix: Matrix) -> str:
    """Each term is multiplied up from its last factor to its first. An added column holds 1."""
    graph, n_columns, powers = matrix.graph, len(matrix.columns), step.powers_
    factors = np.full((len(powers), max(1, powers.sum(axis=1).max())), n_columns)
    for term, exponents in enumerate(powers):
        factors[term, : exponents.sum()] = np.arange(n_columns).repeat(exponents)[::-1]
    padded = graph.add("Pad", matrix.name, graph.integers([0, 0, 0, 1]), 1)
    product = graph.columns(padded, factors[:, 0])
    for columns in factors.T[1:]:
        product = graph.add("Mul", product, graph.columns(padded, columns))
    return product


def _log1p(graph: Graph, x: str) -> str:
    # log(u) * x / (u - 1), with u = 1 + x, makes up for the digits that the sum loses.
    u = graph.add("Add", x, 1)
    corrected = graph.add("Mul", graph.add("Log", u), graph.add("Div", x, graph.add("Sub", u, 1)))
    return graph.add("Where", graph.add("Equal", u, 1), x, corrected)


def _normalizer(step: Any, matrix: Matrix) -> str:
    graph = matrix.graph
    sizes = graph.add("Abs", matrix.name)
    reduction = {"l1": "ReduceSum", "l2": "ReduceL2", "max": "ReduceMax"}[step.norm]
    norms = graph.add(reduction, sizes, graph.integers([1]))
    smallest = np.finfo(matrix.stored).tiny if matrix.sparse else 10 * np.finfo(matrix.stored).eps
    norms = graph.add("Where", graph.add("Less", norms, smallest), 1, norms)
    return graph.add("Div", matrix.name, norms)


def _power_transformer(step: Any, matrix: Matrix) -> str:
    graph, rows = matrix.graph, matrix.name

    def box_cox(logarithm: str, power: Any) -> str:
        is_zero = np.abs(power) < np.spacing(1.0)
        raised = graph.add("Sub", graph.add("Exp", graph.add("Mul", logarithm, power)), 1)
        scaled = graph.add("Div", raised, np.where(is_zero, 1, power))
        return graph.add("Where", graph.constant(is_zero, bool), logarithm, scaled)

    if step.method == "box-cox":
        result = box_cox(graph.add("Log", rows), step.lambdas_)
    else:
        logarithm = _log1p(graph, graph.add("Abs", rows))
        negative = graph.add("Neg", box_cox(logarithm, 2 - step.lambdas_))
        result = graph.add(
            "Where", graph.add("Less", rows, 0), negative, box_cox(logarithm, step.lambdas_)
        )
    if not step.standardize:
        return result
    return _standard_scaler(step._scaler, dataclasses.replace(matrix, name=result))


_FUNCTIONS: dict[Any, Callable[[Graph, str], str]] = {
    np.abs: lambda graph, x: graph.add("Abs", x),
    np.negative: lambda graph, x: graph.add("Neg", x),
    np.square: lambda graph, x: graph.add("Mul", x, x),
    np.sqrt: lambda graph, x: graph.add("Sqrt", x),
    np.exp: lambda graph, x: graph.add("Exp", x),
    np.log: lambda graph, x: graph.add("Log", x),
    np.log1p: _log1p,
}


def _function(step: Any, matrix: Matrix) -> str:
    if step.kw_args or not any(step.func is known for known in _FUNCTIONS):
        names = ", ".join(function.__name__ for function in _FUNCTIONS)
        raise TreeOpError(
            f"a FunctionTransformer converts with NumPy's {names} or float32, "
            f"not with {getattr(step.func, '__name__', name_of(step.func))}"
        )
    return _FUNCTIONS[step.func](matrix.graph, matrix.name)


RECIPES: dict[type, Callable[[Any, Matrix], str]] = {
    preprocessing.StandardScaler: _standard_scaler,
    preprocessing.RobustScaler: _robust_scaler,
    preprocessing.MinMaxScaler: _min_max_scaler,
    preprocessing.MaxAbsScaler: _max_abs_scaler,
    preprocessing.Binarizer: _binarizer,
    preprocessing.KBinsDiscretizer: _discretizer,
    preprocessing.PolynomialFeatures: _polynomial_features,
    preprocessing.Normalizer: _normalizer,
    preprocessing.PowerTransformer: _power_transformer,
    preprocessing.FunctionTransformer: _function,
}


def repeats_every_digit(step: Any) -> bool:
    """For a step with a recipe. Long sums, exp and log round differently in each library."""
    if isinstance(step, preprocessing.Normalizer):
        return bool(step.norm == "max")
    if isinstance(step, preprocessing.FunctionTransformer):
        return step.func not in (np.exp, np.log, np.log1p)
    return not isinstance(step, preprocessing.PowerTransformer)

"""Hand each step of a Pipeline to its converter, and follow the steps that hold others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import compose, impute, pipeline, preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.utils._set_output import _get_output_config

from ort_treeop.conversion.readers.sklearn.fitted import known_class, name_of, require_fitted
from ort_treeop.conversion.readers.sklearn.pipeline import encoders, imputers, numeric
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix, MatrixColumn, side_by_side
from ort_treeop.errors import TreeOpError


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def apply(step: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    """Append the nodes of `step.transform`."""
    if is_skipped(step):
        return matrix
    if not matrix.columns:
        raise TreeOpError(f"no column reaches the step {name_of(step)}")
    kind = known_class(step, _CONVERTERS)
    if type(step).__module__.partition(".")[0] == "sklearn" and kind is not pipeline.Pipeline:
        require_fitted(step)
    if getattr(step, "n_features_in_", len(matrix.columns)) != len(matrix.columns):
        raise TreeOpError(
            f"the step {name_of(step)} was fitted on {step.n_features_in_} columns, "
            f"but gets {len(matrix.columns)}"
        )
    return (numeric.transform if kind is None else _CONVERTERS[kind])(step, matrix, inputs)


def _chain(steps: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    for _, step in steps.steps:
        matrix = apply(step, matrix, inputs)
    return matrix


def _by_column(composite: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    indices = composite._transformer_to_input_indices
    parts = [
        _weighted(composite, name, apply(step, matrix.select(indices[name]), inputs), inputs)
        for name, step, _ in composite.transformers_
        if step != "drop" and len(indices[name])
    ]
    return side_by_side(matrix, parts, sparse=composite.sparse_output_, as_frame=_framed(composite))


def _union(composite: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    parts = [
        _weighted(composite, name, apply(step, matrix, inputs), inputs)
        for name, step in composite.transformer_list
        if step != "drop"
    ]
    sparse = any(part.sparse for part in parts)
    return side_by_side(matrix, parts, sparse=sparse, as_frame=_framed(composite))


def _framed(step: Any) -> bool:
    return bool(_get_output_config("transform", step)["dense"] != "default")


def _weighted(composite: Any, name: str, matrix: Matrix, inputs: Inputs) -> Matrix:
    weight = (composite.transformer_weights or {}).get(name)
    if weight is None or not matrix.columns:
        return matrix
    inputs.use_as_numbers(matrix.columns, composite)
    dtype, graph = np.result_type(matrix.stored, weight), matrix.graph
    product = graph.add("Mul", matrix.value_as(dtype), graph.constant(weight, dtype))
    columns = [MatrixColumn(dtype, inexact_step=column.inexact_step) for column in matrix.columns]
    return matrix.followed_by(product, dtype, columns, sparse=matrix.sparse)


def _select(selector: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    return matrix.select(selector.get_support(indices=True))


def _function(step: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    if step.func is None:
        return matrix
    if step.func is not np.float32:
        return numeric.transform(step, matrix, inputs)
    inputs.use_as_numbers(matrix.columns, step)
    columns = [MatrixColumn(np.dtype(np.float32))] * len(matrix.columns)
    return matrix.followed_by(matrix.name, matrix.stored, columns)


_CONVERTERS: dict[type, Callable[[Any, Matrix, Inputs], Matrix]] = {
    pipeline.Pipeline: _chain,
    pipeline.FeatureUnion: _union,
    compose.ColumnTransformer: _by_column,
    SelectorMixin: _select,
    preprocessing.FunctionTransformer: _function,
    preprocessing.OneHotEncoder: encoders.encode,
    preprocessing.OrdinalEncoder: encoders.encode,
    preprocessing.TargetEncoder: encoders.encode,
    impute.SimpleImputer: imputers.impute,
    impute.MissingIndicator: imputers.indicate,
}

"""Read TransformedTargetRegressor, which applies a transformer's inverse to a prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.pipeline import Pipeline

from ort_treeop.columns.graph import Columns, apply, inexact, where
from ort_treeop.columns.types import Typing
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn.fitted import known_class, name_of
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.ranks import MARGIN, interpolate
from ort_treeop.conversion.readers.sklearn.pipeline.tracing import Trace, Traced
from ort_treeop.conversion.readers.sklearn.wrappers.meta_estimator import MetaEstimator
from ort_treeop.errors import TreeOpError

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
)


def read_transformed(wrapper: Any, options: Options) -> Model:
    is_steep = isinstance(wrapper.transformer_, preprocessing.QuantileTransformer | Pipeline)
    meta = MetaEstimator(wrapper, options, "trainer" if is_steep else "float64")
    member = meta.add(wrapper.regressor_)
    metadata = meta.describe(predict_ndim=wrapper._training_dim)

    result = meta.ask(member)
    step, given = wrapper.transformer_, result.of("predict")
    prediction = _inverse(step, given)
    is_exact = isinstance(step, _SCALERS) and result.metadata.answer_dtype == "float64"
    if not is_exact and prediction is not given:
        prediction = inexact(prediction, f"the inverse of a {name_of(step)}", metadata.answer_dtype)
    head = {"prediction": prediction}
    return meta.model(metadata, head, result.tree_sum.inside(name_of(wrapper)))


def _inverse(step: Any, y: Columns) -> Any:
    kind = known_class(step, _INVERSES)
    if kind is None:
        raise TreeOpError(
            f"the inverse of a {name_of(step)} does not convert: give the "
            "TransformedTargetRegressor a scaler, or func and inverse_func written with NumPy"
        )
    require_known(step, kind)
    return _INVERSES[kind](step, y)


def _chain(steps: Any, y: Columns) -> Any:
    for _, step in reversed(steps.steps):
        y = y if step in (None, "passthrough") else _inverse(step, y)
    return y


def _function(step: Any, y: Columns) -> Columns:
    if step.inverse_func is None:
        return y
    name = getattr(step.inverse_func, "__name__", name_of(step.inverse_func))
    trace, options = Trace(step, Typing(), Inputs(0, None)), step.inv_kw_args or {}
    try:
        results = [step.inverse_func(Traced(trace, column), **options) for column in y]
        if not all(isinstance(each, Traced) for each in results):
            raise TypeError("it gives no column")
    except (TypeError, AttributeError, ValueError) as error:
        raise TreeOpError(
            f"the inverse_func {name} does not convert: write it with NumPy's arithmetic on its "
            f"argument ({error})"
        ) from error
    return Columns.of(each.column for each in results)


def _standard(step: Any, y: Any) -> Any:
    y = y * step.scale_ if step.with_std else y
    return y + step.mean_ if step.with_mean else y


def _robust(step: Any, y: Any) -> Any:
    y = y * step.scale_ if step.with_scaling else y
    return y + step.center_ if step.with_centering else y


def _power(step: Any, y: Any) -> Any:
    def logarithm(value: Any, power: Any) -> Any:
        is_zero = np.abs(power) < np.spacing(1.0)
        return where(is_zero, value, np.log1p(value * power) / np.where(is_zero, 1, power))

    y, power = _standard(step._scaler, y) if step.standardize else y, step.lambdas_
    if step.method == "box-cox":
        return np.exp(logarithm(y, power))
    return where(y >= 0, np.expm1(logarithm(y, power)), -np.expm1(logarithm(-y, 2 - power)))


def _quantile(step: Any, share: Any) -> Columns:
    if step.output_distribution == "normal":
        share = apply("normal_cdf", share)
        share = where(share < MARGIN, 0, where(share > 1 - MARGIN, 1, share))
    return interpolate(share, [step.references_] * len(share), step.quantiles_.T)


_INVERSES: dict[type, Callable[[Any, Any], Any]] = {
    Pipeline: _chain,
    preprocessing.FunctionTransformer: _function,
    preprocessing.StandardScaler: _standard,
    preprocessing.RobustScaler: _robust,
    preprocessing.MinMaxScaler: lambda step, y: (y - step.min_) / step.scale_,
    preprocessing.MaxAbsScaler: lambda step, y: y * step.scale_,
    preprocessing.PowerTransformer: _power,
    preprocessing.QuantileTransformer: _quantile,
}

"""Compute the numeric steps with scikit-learn's operations, in scikit-learn's order.

Any other order, or a constant of another type, would move rows across thresholds.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn import preprocessing

from ort_treeop.columns.graph import (
    Columns,
    OwnValues,
    Precision,
    apply,
    same_in_each_row,
    side_by_side,
    where,
)
from ort_treeop.conversion.readers.sklearn.fitted import VERSION
from ort_treeop.conversion.readers.sklearn.pipeline.formula import Formula

Operation = tuple[str, Any]
"""A function's name, and its second operand for each column."""


def clip(rows: Any, low: ArrayLike, high: ArrayLike) -> Columns:
    # Unlike ONNX's Clip, this is sure to keep NaN.
    rows = where(rows < low, low, rows)
    return where(rows > high, high, rows)


def _scaling(
    operations: list[Operation],
    *,
    bounds: tuple[float, float] | None = None,
    rounds_operands: bool = False,
    fitted: Any = None,
    sparse_divisor: Any = None,
) -> Formula:
    """Make the formula of a scaler that applies these operations in order.

    On a sparse matrix, a scaler with a `sparse_divisor` only multiplies by its reciprocal.
    """

    def scaler(operations: list[Operation], rounds: bool) -> Callable[..., Columns]:
        def compute(rows: Columns, precision: Precision, columns: Any = slice(None)) -> Columns:
            # NumPy's `rows op= operand` computes in the wider type, and then rounds.
            for function, operand in operations:
                own: Precision = precision if rounds or operand.dtype == np.float32 else "float64"
                rows = apply(function, rows, operand[columns], precision=own).cast(precision)
            return rows if bounds is None else clip(rows, *bounds)

        return compute

    sparse = None if sparse_divisor is None else scaler([("multiply", 1 / sparse_divisor)], False)
    return Formula(
        scaler(operations, rounds_operands),
        "scaled ",
        compute_sparse=sparse,
        rounds=bool(operations),
        takes_columns=True,
        fitted_type=getattr(fitted, "dtype", None),
    )


def standard_scaler(step: Any) -> Formula:
    operations = [("subtract", step.mean_)] * step.with_mean
    operations += [("divide", step.scale_)] * step.with_std
    divisor = step.scale_ if step.with_std and not step.with_mean else None
    return _scaling(operations, rounds_operands=VERSION >= (1, 8), sparse_divisor=divisor)


def _robust_scaler(step: Any) -> Formula:
    operations = [("subtract", step.center_)] * step.with_centering
    operations += [("divide", step.scale_)] * step.with_scaling
    # It does not centre a sparse matrix, even if it was fitted to centre.
    divisor = step.scale_ if step.with_scaling else np.ones(step.n_features_in_, np.float32)
    return _scaling(operations, fitted=step.center_, sparse_divisor=divisor if operations else None)


def _min_max_scaler(step: Any) -> Formula:
    operations = [("multiply", step.scale_), ("add", step.min_)]
    bounds = step.feature_range if step.clip else None
    return _scaling(operations, bounds=bounds, fitted=step.data_min_)


def _max_abs_scaler(step: Any) -> Formula:
    bounds = (-1, 1) if getattr(step, "clip", False) else None
    operations = [("divide", step.scale_)]
    return _scaling(operations, bounds=bounds, fitted=step.max_abs_, sparse_divisor=step.scale_)


def _binarizer(step: Any) -> Formula:
    def compute(rows: Columns, precision: Precision) -> Columns:
        is_wide = np.result_type(np.float32, step.threshold) != np.float32
        own: Precision = "float64" if is_wide else "operands"
        return apply("greater", rows, step.threshold, precision=own).cast(precision)

    rounds = float(np.float32(step.threshold)) != step.threshold
    return Formula(compute, "binarized ", reading="numbers", rounds=rounds, edge=step.threshold)


def _polynomial_features(step: Any) -> Formula:
    """Multiply up each term from its last factor to its first, padded with a column of ones."""
    n_columns = step.n_features_in_
    terms = [np.arange(n_columns).repeat(exponents).tolist() for exponents in step.powers_]
    factors = np.full((len(terms), max(1, *map(len, terms))), n_columns)
    for number, term in enumerate(terms):
        factors[number, : len(term)] = term[::-1]

    def compute(rows: Columns, precision: Precision) -> Any:
        padded = side_by_side([rows, same_in_each_row(1.0, rows)]).cast(precision)
        return functools.reduce(operator.mul, (padded[columns] for columns in factors.T))

    names = [tuple(p for factor in term for p in (" * ", factor))[1:] or ("1",) for term in terms]
    return Formula(compute, names)


def _normalizer(step: Any) -> Formula:
    def compute(rows: Columns, _: Precision, is_sparse: bool = False) -> Columns:
        return apply("normalize", rows, norm=step.norm, is_sparse=is_sparse)

    return Formula(
        compute,
        "normalized ",
        compute_sparse=functools.partial(compute, is_sparse=True),
        reading="numbers",
        exact=step.norm == "max",
        gives_floats=True,
    )


def power_curve(rows: Any, method: str, powers: Any) -> Any:
    """Give the `box-cox` or `yeo-johnson` transform, up to rounding."""

    def box_cox(logarithm: Any, power: Any) -> Any:
        is_zero = np.abs(power) < np.spacing(1.0)
        curve = (np.exp(logarithm * power) - 1) / np.where(is_zero, 1, power)
        return where(is_zero, logarithm, curve)

    if method == "box-cox":
        return box_cox(np.log(rows), powers)
    logarithm = np.log1p(abs(rows))
    return where(rows < 0, -box_cox(logarithm, 2 - powers), box_cox(logarithm, powers))


def _power_transformer(step: Any) -> Formula:
    def compute(rows: Columns, precision: Precision) -> Any:
        result = power_curve(rows, step.method, step.lambdas_)
        return standard_scaler(scaler).compute(result, precision) if step.standardize else result

    scaler: Any = getattr(step, "_scaler", None)

    def own_values(curve: Callable[[Any, Any], Any]) -> OwnValues:
        def values(rows: Any, columns: Any) -> Any:
            columns = columns.astype(np.intp)
            result = curve(rows, step.lambdas_[columns]).astype(rows.dtype)
            if not step.standardize:
                return result
            for function, operand in ((np.subtract, scaler.mean_), (np.divide, scaler.scale_)):
                own = operand[columns].astype(rows.dtype if VERSION >= (1, 8) else np.float64)
                result = function(result, own).astype(rows.dtype)
            return result

        return OwnValues(values, is_partial=step.method == "box-cox")

    curves = [special.boxcox] if step.method == "box-cox" else _YEO_JOHNSON
    own = list(map(own_values, curves))
    return Formula(compute, "power-transformed ", exact=False, own_values=own)


def _yeo_johnson(half: Callable[[Any, Any], Any], rows: Any, power: Any) -> Any:
    """Make the whole curve from its `half` for positive numbers."""
    sizes, power = np.abs(rows), np.where(rows < 0, 2 - power, power)
    result = half(sizes, power)
    if (is_zero := np.abs(power) < np.spacing(1.0)).any():
        result = np.where(is_zero, np.log1p(sizes), result)
    return np.where(rows < 0, -result, result)


# Newer versions of scikit-learn leave the curve to SciPy, whose formula is the first.
_YEO_JOHNSON = [
    functools.partial(_yeo_johnson, lambda x, power: np.expm1(power * np.log1p(x)) / power),
    functools.partial(_yeo_johnson, lambda x, power: (np.power(x + 1, power) - 1) / power),
]


FORMULAS: dict[type, Callable[[Any], Formula]] = {
    preprocessing.StandardScaler: standard_scaler,
    preprocessing.RobustScaler: _robust_scaler,
    preprocessing.MinMaxScaler: _min_max_scaler,
    preprocessing.MaxAbsScaler: _max_abs_scaler,
    preprocessing.Binarizer: _binarizer,
    preprocessing.PolynomialFeatures: _polynomial_features,
    preprocessing.Normalizer: _normalizer,
    preprocessing.PowerTransformer: _power_transformer,
}

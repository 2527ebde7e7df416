"""Apply SimpleImputer and MissingIndicator, on numbers or text."""

from typing import Any

import numpy as np

from ort_treeop.columns.graph import Columns, apply, where
from ort_treeop.columns.one_hot import hot_test
from ort_treeop.columns.types import FLOAT32, FLOAT64, Choice, TypeOf
from ort_treeop.conversion.readers.sklearn.categories import NAN, OTHER_MISSING, is_nan
from ort_treeop.conversion.readers.sklearn.fitted import name_of, plain
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs, relabelled
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    require_exact,
    stacked,
    step_precision,
)
from ort_treeop.conversion.readers.sklearn.precision import note_fitted_type
from ort_treeop.errors import TreeOpError


def impute(imputer: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    type_of: TypeOf = FLOAT64
    if imputer._fit_dtype.kind != "O":
        type_of = matrix.type("numbers" if _keeps_type(imputer) else "floats")
    note_fitted_type(matrix.typing, type_of, imputer._fit_dtype)
    matrix = matrix.retyped(type_of)
    kept = [n for n, statistic in enumerate(plain(imputer.statistics_)) if not is_nan(statistic)]
    # Since 1.8, scikit-learn first casts the statistics to the type that it was fitted on.
    statistics = imputer.statistics_[kept]
    fills = plain(statistics.astype(getattr(imputer, "_fill_dtype", statistics.dtype)))
    filled = _filled(imputer, matrix.select(kept), fills, type_of, inputs)
    if not imputer.add_indicator:
        return filled
    missing = indicate(imputer.indicator_, matrix, inputs, sees_none=_keeps_type(imputer))
    return stacked(matrix, [filled, missing], matrix.sparse)


def _keeps_type(imputer: Any) -> bool:
    """Say whether the imputer keeps its columns' type. If not, it makes floats, and NaN of None."""
    return imputer._fit_dtype.kind == "O" or imputer.strategy in ("most_frequent", "constant")


def _filled(
    imputer: Any, matrix: Matrix, fills: list[Any], type_of: TypeOf, inputs: Inputs
) -> Matrix:
    """Fill numbers in the graph, and leave text for the encoder that must follow."""
    markers, columns, numbers = _markers(imputer), list(matrix.columns), []
    for number, (column, fill) in enumerate(zip(matrix.columns, fills, strict=True)):
        if isinstance(fill, str):
            columns[number] = relabelled(column, dict.fromkeys(markers, fill))
        elif not isinstance(markers[0], str):
            # It would leave None unfilled, but a numeric column of `X` holds None as NaN.
            rule = {"none_is": "error"} if markers == [NAN] and _keeps_type(imputer) else {}
            inputs.use_as_numbers([column], imputer, **rule)
            inputs.stores_zeros |= fill == 0 and matrix.sparse is not False
            hot = hot_test(column)
            has_no_missing = hot and NAN in markers and not is_nan(hot.off + hot.on)
            numbers += [] if has_no_missing else [number]
    if not numbers:
        return matrix.of(columns)

    given, values = matrix.select(numbers), [fills[number] for number in numbers]
    if None in values:
        raise TreeOpError(
            f"the {name_of(imputer)} imputes None, which was a column's commonest value: "
            "use NaN for missing values, and fit again"
        )

    rows = given.columns.cast(
        step_precision(matrix.typing, _choice(imputer, given, type_of, values))
    )
    filled = where(_is_marker(rows, markers), values, rows).named("imputed ").held_as(type_of)
    return matrix.of(columns).replacing(numbers, filled)


def missing_flags(given: Columns, rows: Columns, markers: list[Any], inputs: Inputs) -> Columns:
    """Mark the values that are markers. `rows` are the `given` columns in the step's precision."""
    flags = inputs.marker_flags(given, markers)
    missing = apply("is_marked", _is_marker(rows, markers), rows, flags=flags, other=OTHER_MISSING)
    return missing.named([(n, " is missing") for n in range(len(rows))])


def indicate(indicator: Any, matrix: Matrix, inputs: Inputs, *, sees_none: bool = True) -> Matrix:
    given, markers = matrix.select(indicator.features_), _markers(indicator)
    if not given.columns:
        return given
    if isinstance(markers[0], str):
        raise TreeOpError(f"an indicator of the text {markers[0]!r} does not convert: use NaN")
    if _is_number(markers[0]):
        inputs.use_as_numbers(given.columns, indicator)
    else:
        inputs.use_missingness(given.columns, none_is_missing=None in markers or not sees_none)

    choice = _choice(indicator, given, matrix.type("numbers"), [])
    rows = given.columns.cast(step_precision(matrix.typing, choice))
    columns = missing_flags(given.columns, rows, markers, inputs).held_as("bool")
    sparse = matrix.sparse if indicator.sparse == "auto" else indicator.sparse
    return Matrix(matrix.typing, columns, sparse)


def _markers(step: Any) -> list[Any]:
    """List the values that a step takes as missing. pandas' NA stands for both None and NaN."""
    (value,) = plain([step.missing_values])
    if value is None or isinstance(value, str | int | float):
        return [NAN if is_nan(value) else value]
    return [NAN, None]


def _is_number(marker: Any) -> bool:
    return isinstance(marker, int | float) and marker is not NAN


def _choice(step: Any, given: Matrix, type_of: TypeOf, constants: list[Any]) -> Choice:
    """Give the step's choice of precision, which matters only if float32 would round a constant."""
    marker = _markers(step)[0]
    if _is_number(marker):
        require_exact(given.columns, step)
        constants = [*constants, marker]
    exact = np.array(constants, np.float64)
    with np.errstate(over="ignore"):
        rounds = (exact.astype(np.float32) != exact).any()
    return Choice(name_of(step), type_of, (FLOAT32,) if rounds else ())


def _is_marker(rows: Columns, markers: list[Any]) -> Any:
    return apply("equal", rows, markers[0]) if _is_number(markers[0]) else np.isnan(rows)

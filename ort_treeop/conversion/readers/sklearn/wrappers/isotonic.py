"""Follow the curves of isotonic calibration, to the last bit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ort_treeop.columns.graph import Columns, apply, inexact
from ort_treeop.conversion.readers.sklearn.pipeline.ranks import interpolate

# For float32, SciPy has a formula of its own, which has changed between releases.
_FORMULAS = (
    lambda x, x0, x1, y0, y1: (y1 - y0) / (x1 - x0) * (x - x0) + y0,
    lambda x, x0, x1, y0, y1: (x - x0) / (x1 - x0) * y1 + (x1 - x) / (x1 - x0) * y0,
)


def isotonic(scores: Columns, curves: Sequence[Any]) -> Columns:
    """Apply each IsotonicRegression to its column."""
    xs, ys = [c.X_thresholds_ for c in curves], [c.y_thresholds_ for c in curves]
    if all(each.dtype == np.float64 or len(each) == 1 for each in xs):
        return interpolate(scores, xs, ys)
    formula = next((f for f in _FORMULAS if all(_follows(c, f) for c in curves)), None)
    if formula is None or min(map(len, xs)) == 1:
        return inexact(interpolate(scores, xs, ys), "SciPy's interpolation", "float32")

    x = apply("maximum", scores, [each[0] for each in xs])
    x = apply("minimum", x, [each[-1] for each in xs])
    # A value that is on a point belongs to the piece before.
    edges = [np.nextafter(each[1:-1].astype(np.float64), np.inf) for each in xs]
    piece: Any = apply("search_sorted", x, precision="float64", edges=edges).cast("float64")
    first = piece + np.cumsum([0, *map(len, xs[:-1])])
    ends = (
        apply("take", first + side, precision="float32", table=np.concatenate(points))
        for points in (xs, ys)
        for side in (0, 1)
    )
    return formula(x.cast("float32"), *ends).cast("float64")


def _follows(curve: Any, formula: Any) -> bool:
    x, y = curve.X_thresholds_, curve.y_thresholds_
    ends = [each.repeat(64) for each in (x[:-1], x[1:], y[:-1], y[1:])]
    values = ends[1] - (ends[1] - ends[0]) * np.tile(np.arange(64, dtype=x.dtype) / 67, len(x) - 1)
    inside = values > ends[0]
    found = formula(values, *ends)[inside]
    return len(x) == 1 or np.array_equal(found, curve.predict(values[inside]))

"""Move thresholds so that a graph of either precision sends each row where the trainer does."""

import numpy as np
from numpy.typing import NDArray

from ort_treeop.forest.forest import Mode
from ort_treeop.metadata import Precision


def graph_thresholds(
    threshold: NDArray[np.float64], mode: NDArray[np.uint8], precision: Precision, dtype: np.dtype
) -> NDArray[np.floating]:
    """The `dtype` thresholds for a trainer that compares in `precision`."""
    if dtype == np.float64 and precision == "float64":
        return threshold
    # `x < t` is `not (-x <= -t)`, and rounding is symmetric, so one rule serves all four modes.
    sign = np.where((mode == Mode.LT) | (mode == Mode.GTE), np.float32(-1), np.float32(1))
    with np.errstate(all="ignore"):
        bound = _round_down(sign * threshold)
        if dtype == np.float32:
            return sign * bound
        return np.where(mode == Mode.EQ, threshold, sign * _last_that_rounds_to(bound))


def _round_down(values: NDArray[np.float64]) -> NDArray[np.float32]:
    nearest = values.astype(np.float32)
    return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _last_that_rounds_to(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """The largest double that rounds to each value."""
    # Rounding treats infinity as if it were 2^128.
    low, high = (
        np.clip(side.astype(np.float64), -(2.0**128), 2.0**128)
        for side in (values, np.nextafter(values, np.float32(np.inf)))
    )
    middle = (low + high) / 2
    last = np.where(middle.astype(np.float32) == values, middle, np.nextafter(middle, -np.inf))
    return np.where(values == np.inf, np.inf, last)

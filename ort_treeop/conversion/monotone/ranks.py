"""Bisect over the floats. A float's rank is an integer that counts the floats from zero to it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

INFINITY = int(np.array(np.inf).view(np.int64))
"""The rank of infinity."""


def to_rank(values: Array) -> Array:
    sizes = np.abs(values).view(np.int64)
    return np.where(values < 0, -sizes, sizes)


def to_float(ranks: Array) -> Array:
    return np.copysign(np.abs(ranks).view(np.float64), ranks)


def last_true(test: Callable[[Array], Array], true: Array, false: Array) -> Array:
    """Bisect each pair of ranks until they are neighbours. `test` takes and gives a column."""
    while True:
        middle = (true >> 1) + (false >> 1) + (true & false & 1)
        is_open = (middle != true) & (middle != false)
        if not is_open.any():
            return true
        passes = test(middle[:, None])[:, 0]
        true = np.where(is_open & passes, middle, true)
        false = np.where(is_open & ~passes, middle, false)

"""Compute exponentials with the trainers' own last bits.

The trainers call the C library, and so does the plugin. ONNX Runtime's Exp rounds otherwise, so a
file that needs those bits takes the library's steps in plain arithmetic. CatBoost has an
approximation of its own, which is repeated in the same way.

All three split `x / log(2)` into a multiple of `1 / size` and a small rest. A table gives two to
the power of the first, and a polynomial corrects that for the rest.
"""

import decimal
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.graph import Columns, apply, where

# The constants of glibc from 2.28, and of musl.
_LOG2_E = float.fromhex("0x1.71547652b82fep0")
_LOG_2_PARTS = [float.fromhex(each) for each in ("0x1.62e42fefap-1", "0x1.cf79abc9e3b39p-40")]
_DOUBLE_TERMS = [
    float.fromhex(each)
    for each in (
        "0x1.ffffffffffdbdp-2",
        "0x1.555555555543cp-3",
        "0x1.55555cf172b91p-5",
        "0x1.1111167a4d017p-7",
    )
]
_FLOAT_TERMS = [
    float.fromhex(each)
    for each in ("0x1.62e42ff0c52d6p-1", "0x1.ebfce50fac4f3p-3", "0x1.c6af84b912394p-5")
]

CATBOOST_LEAST = -708.39641853226408
"""CatBoost's exponential takes any lower value as this one."""


def c_exp(x: Any) -> Any:
    """Give the C library's `exp`, or `expf` for float32 columns."""
    return apply("c_exp", x)


def c_log1p(x: Any) -> Any:
    return apply("c_log1p", x)


def catboost_exp(x: Any) -> Any:
    """Give the exponential that CatBoost computes on x86 processors."""
    return apply("catboost_exp", x, precision="float64")


def spelled(function: str, x: Columns, dtype: np.dtype) -> Columns:
    """Give `c_exp` or `catboost_exp` in functions that have standard nodes."""
    wide = x.cast("float64")
    if function == "catboost_exp":
        return _catboost_exp(wide)
    if dtype == np.float64:
        return _exp(_within(wide, -750, 710))
    return _expf(_within(wide, -110, 90)).cast("float32")


def _catboost_exp(x: Any) -> Any:
    x, factor = _within(x, CATBOOST_LEAST, 709.78272569338397), 2048 / math.log(2)
    steps = np.rint(x * factor)
    rest = steps * (1 / factor) - x
    near_one = (3.0000000027955394 - rest) * (rest * rest) * 0.16666666685227835064 - rest + 1
    whole, place = _divided(steps, 2048)
    table = np.array([math.pow(2, n / 2048) for n in range(2048)])
    return _doubled(near_one * _take(table, place), whole)


def _exp(x: Any) -> Any:
    steps = np.rint(x * (128 * _LOG2_E))
    rest = x - steps * (_LOG_2_PARTS[0] / 128) - steps * (_LOG_2_PARTS[1] / 128)
    whole, place = _divided(steps, 128)
    power, error = (_take(table, place) for table in _powers_of_two(128))
    square, (second, third, fourth, fifth) = rest * rest, _DOUBLE_TERMS
    # Of the library's fused multiply-adds, only these two show in the result.
    growth = _multiply_add(square, second + rest * third, error + rest)
    growth = growth + square * square * (fourth + rest * fifth)
    # For results near underflow it takes another path, which rounds the product first.
    result = where(x <= -512, power + power * growth, _multiply_add(power, growth, power))
    return _doubled(result, whole)


def _expf(x: Any) -> Any:
    scaled = x * (32 * _LOG2_E)
    steps = np.rint(scaled)
    rest, (first, second, third) = (scaled - steps) / 32, _FLOAT_TERMS
    near_one = (third * rest + second) * (rest * rest) + (first * rest + 1)
    whole, place = _divided(steps, 32)
    return _doubled(near_one * _take(_powers_of_two(32)[0], place), whole)


@functools.cache
def _powers_of_two(size: int) -> NDArray[np.float64]:
    """Give `2 ** (n / size)` for each n below the size, and then how far each falls short."""
    with decimal.localcontext(decimal.Context(prec=50)):
        powers = [2 ** (decimal.Decimal(n) / size) for n in range(size)]
        return np.array([[p, p / decimal.Decimal(float(p)) - 1] for p in powers], float).T


def _within(x: Any, low: float, high: float) -> Any:
    return where(x < low, low, where(x > high, high, x))


def _divided(steps: Any, size: int) -> tuple[Any, Any]:
    steps = where(np.isnan(steps), 0, steps)  # A NaN goes on through the rest.
    whole = np.floor(steps / size)
    return whole, steps - whole * size


def _take(table: NDArray[np.float64], places: Any) -> Any:
    return apply("take", places, precision="float64", table=table)


def _doubled(x: Any, times: Any) -> Any:
    """Multiply by `2 ** times`, in two steps, since that power itself may be out of range."""
    half, powers = np.floor(times / 2), np.ldexp(1.0, np.arange(-550, 551))
    return x * _take(powers, half + 550) * _take(powers, times - half + 550)


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Round `a * b + c` only once, by adding in what the product and the sum lose."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = c + product
    added = total - c
    return total + ((c - (total - added)) + (product - added) + lost)


def _halves(x: Any) -> tuple[Any, Any]:
    """Split a number in two of 26 bits, whose products are exact."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high

"""Prove that a formula of one number is monotone.

The floats are split into pieces, on each of which every intermediate value keeps one kind: missing,
infinite, negative, zero or positive. Every test is then constant on a piece, and an operation is
monotone there if its operands do not pull in opposite directions. So the values at the ends of the
pieces settle the whole question. Samples serve only to word a refusal.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.conversion.monotone.ranks import INFINITY, Array, last_true, to_float

PARTIAL = ("sqrt", "log", "log1p", "log2", "log10")
"""These give NaN below some number."""
UNARY = (*PARTIAL, "negative", "exp", "expm1", "tanh", "floor", "ceil", "rint")
"""These are monotone wherever they give a number."""
_OF_ONE_KIND = ("identity", "absolute", "square", "sign", "isnan", "logical_not")
_SUMS = ("add", "minimum", "maximum", "logical_and", "logical_or")
_DIFFERENCES = ("subtract", "less", "less_equal", "greater", "greater_equal")
OPERATIONS = {*UNARY, *_OF_ONE_KIND, *_SUMS, *_DIFFERENCES, "multiply", "divide", "where"}

NOT_MONOTONE = "is not monotone: it rises for some numbers and falls for others"
UNPROVED = "cannot be proved to be monotone"
_HAS_GAP = "is not monotone: it gives NaN between numbers for which it has a value"
_TWO_ZEROS = "is not monotone: it gives different values for 0.0 and -0.0"
_TWO_NANS = "gives NaN for some numbers but a number for NaN, and a split has one way for both"
_MOST_ROUNDS = 100
_SAMPLES = np.geomspace(1e-3, 1e6, 200)


class Operation(NamedTuple):
    function: str
    operands: tuple[int | str, ...]
    """The number of an earlier value, where 0 is the input, or a constant as `float.hex` has it."""
    dtype: str | None = None
    """The type to which `identity` casts. No other operation may, as a cast can change a kind."""


@dataclass(frozen=True)
class Formula:
    operations: tuple[Operation, ...]

    def __call__(self, values: Array, _: Any = None) -> Array:
        """Give the results as float64. NaN stays, whatever the formula makes of it."""
        return np.where(np.isnan(values), np.nan, self.values(values)[-1].astype(np.float64))

    def values(self, given: Array, count: int | None = None) -> list[Array]:
        """Give the input and the results of the first operations. A truth is 0 or 1."""
        values = [given]
        with np.errstate(all="ignore"):
            for function, operands, fixed in self.operations[:count]:
                typed = [values[n] for n in operands if isinstance(n, int)]
                numbers = (function == "where" and typed[1:]) or typed
                dtype = np.dtype(fixed or np.result_type(*numbers))
                cast = [np.asarray(_value(n, values), dtype) for n in operands]
                result = cast[0] if function == "identity" else getattr(np, function)(*cast)
                values.append(result.astype(dtype, copy=False))
        return values


class Verdict(NamedTuple):
    obstacle: str | None
    """Why the formula cannot move into thresholds. None if it can."""
    is_partial: bool = False
    fill: float = np.nan
    """What it gives for NaN."""


@functools.lru_cache(256)
def verdict_on(formula: Formula) -> Verdict:
    ends, is_proved = _pieces(formula)
    if not is_proved:
        samples = formula(np.concatenate([-_SAMPLES[::-1], [0], _SAMPLES]))
        with np.errstate(over="ignore"):  # The rounding hides the noise in the last digits.
            return Verdict(NOT_MONOTONE if _turns(samples.astype(np.float32)) else UNPROVED)
    values = formula(to_float(ends.T.ravel()))
    fill, zero, minus_zero = formula.values(np.array([np.nan, 0.0, -0.0]))[-1].tolist()
    (defined,) = np.nonzero(~np.isnan(values))
    is_partial = len(defined) < len(values)
    obstacles = {
        NOT_MONOTONE: _turns(values),
        _HAS_GAP: (np.diff(defined) > 1).any(),
        _TWO_ZEROS: not np.array_equal(zero, minus_zero, equal_nan=True),
        _TWO_NANS: is_partial and not np.isnan(fill),
    }
    return Verdict(
        next((text for text, holds in obstacles.items() if holds), None), is_partial, fill
    )


def _pieces(formula: Formula) -> tuple[Array, bool]:
    """Give the first and last ranks of the pieces, and whether the result is monotone on each."""
    lasts = np.array([-INFINITY, -1, 0, INFINITY - 1, INFINITY])
    for _ in range(_MOST_ROUNDS):
        ends = np.array([np.append(-INFINITY, lasts[:-1] + 1), lasts])
        values, is_point = formula.values(to_float(ends)), ends[0] == ends[1]
        known = [np.ones(len(lasts), bool)]
        for number, operation in enumerate(formula.operations, 1):
            known.append(is_point | _is_monotone(operation, values, known))
            first, last = _kinds(values[number])
            if (changes := known[-1] & (first != last)).any():
                lasts = np.union1d(lasts, _last_of_kind(formula, number, *ends[:, changes]))
                break
        else:
            return ends, bool(known[-1].all())
    return ends, False


def _last_of_kind(formula: Formula, number: int, firsts: Array, lasts: Array) -> Array:
    """Find in each piece where a monotone value stops being of the kind that it starts with."""

    def kinds(ranks: Array) -> Array:
        return _kinds(formula.values(to_float(ranks), number)[-1])

    wanted = kinds(firsts[:, None])
    return last_true(lambda ranks: kinds(ranks) == wanted, firsts, lasts)


def _is_monotone(operation: Operation, values: list[Array], known: list[Array]) -> Array:
    """Say on which pieces an operation is monotone. Each `known` operand is, and keeps its kind."""
    function, operands, _ = operation
    ends = [np.broadcast_to(_value(n, values), values[0].shape) for n in operands]
    are_known = [known[n if isinstance(n, int) else 0] for n in operands]
    if function == "where":
        return np.asarray(are_known[0] & np.where(ends[0][0] != 0, *are_known[1:]))
    if len(operands) == 1:
        return are_known[0]
    left, right = ((last > first).astype(int) - (last < first) for first, last in ends)
    left_sign, right_sign = (np.sign(np.nan_to_num(first)) for first, _ in ends)
    if function in ("multiply", "divide"):
        left, right = left * right_sign, right * left_sign
    agrees = left * right <= 0 if function in (*_DIFFERENCES, "divide") else left * right >= 0
    if function == "divide":  # The sign of a zero is not followed.
        agrees &= (ends[1][0] != 0) | (left_sign == 0)
    return np.asarray(are_known[0] & are_known[1] & agrees)


def _value(operand: int | str, values: list[Array]) -> Any:
    return values[operand] if isinstance(operand, int) else float.fromhex(operand)


def _kinds(values: Array) -> Array:
    return np.where(np.isnan(values), 3, np.sign(values) * (1 + np.isinf(values)))


def _turns(values: Array) -> bool:
    numbers = values[~np.isnan(values)]
    return bool((numbers[1:] > numbers[:-1]).any() and (numbers[1:] < numbers[:-1]).any())

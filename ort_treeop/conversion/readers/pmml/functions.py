"""List PMML's built-in functions. A boolean is 0 or 1, and a missing value is NaN."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from ort_treeop.columns.graph import where


class Function(NamedTuple):
    compute: Callable[..., Any]
    n_arguments: int | None
    """None stands for two or more, which are taken in pairs from the left."""
    type: Literal["common", "double", "integer", "boolean"] = "common"
    may_fail: bool = False
    """It has no result for some numbers."""
    is_exact: bool = True
    """Java gives the same last digits."""
    jumps: bool = False

    @property
    def is_smooth(self) -> bool:
        """Say whether the last digit of an argument changes only the last digits of the result."""
        return self.type in ("common", "double") and not self.jumps


def any_missing(*values: Any) -> Any:
    return functools.reduce(np.logical_or, map(np.isnan, values))


def _test(test: Callable[..., Any], n_arguments: int | None = 2) -> Function:
    def compute(*values: Any) -> Any:
        return where(any_missing(*values), np.nan, test(*values).cast("float64"))

    return Function(compute, n_arguments, "boolean")


def _ignoring_missing(combine: Callable[..., Any]) -> Function:
    def compute(left: Any, right: Any) -> Any:
        both = where(np.isnan(right), left, combine(left, right))
        return where(np.isnan(left), right, both)

    return Function(compute, None)


def _modulo(left: Any, right: Any) -> Any:
    return left - np.floor(_divide(left, right)) * right


def _divide(left: Any, right: Any) -> Any:
    if isinstance(right, np.ndarray):
        return left / np.where(right == 0, np.nan, right)
    return where(np.equal(right, 0), np.nan, left / right)


def has_failed(result: Any, *values: Any) -> Any:
    return np.logical_and(np.isnan(result), np.logical_not(any_missing(*values)))


def if_else(test: Any, yes: Any, no: Any) -> Any:
    return where(np.isnan(test), np.nan, where(test > 0, yes, no))


SQUARE = Function(lambda value, _: value * value, 2)
"""Java takes a power of 2 as a product."""
FUNCTIONS = {
    "+": Function(np.add, 2, may_fail=True),
    "-": Function(np.subtract, 2, may_fail=True),
    "*": Function(np.multiply, 2, may_fail=True),
    "/": Function(_divide, 2, may_fail=True),
    "min": _ignoring_missing(np.minimum),
    "max": _ignoring_missing(np.maximum),
    "sum": _ignoring_missing(np.add)._replace(may_fail=True),
    "product": _ignoring_missing(np.multiply)._replace(may_fail=True),
    "modulo": Function(_modulo, 2, may_fail=True, jumps=True),
    "pow": Function(np.power, 2, may_fail=True, is_exact=False),
    "rint": Function(np.rint, 1, jumps=True),
    "abs": Function(np.absolute, 1),
    "floor": Function(np.floor, 1, "integer"),
    "ceil": Function(np.ceil, 1, "integer"),
    "threshold": _test(np.greater)._replace(type="integer"),
    "sqrt": Function(np.sqrt, 1, "double", may_fail=True),
    "exp": Function(np.exp, 1, "double", is_exact=False),
    "ln": Function(np.log, 1, "double", may_fail=True, is_exact=False),
    "ln1p": Function(np.log1p, 1, "double", may_fail=True, is_exact=False),
    "log10": Function(np.log10, 1, "double", may_fail=True, is_exact=False),
    "equal": _test(np.equal),
    "notEqual": _test(np.not_equal),
    "lessThan": _test(np.less),
    "lessOrEqual": _test(np.less_equal),
    "greaterThan": _test(np.greater),
    "greaterOrEqual": _test(np.greater_equal),
    "and": _test(lambda left, right: left * right > 0, None),
    "or": _test(lambda left, right: left + right > 0, None),
    "not": _test(lambda value: value < 1, 1),
    "isMissing": Function(np.isnan, 1, "boolean"),
    "isNotMissing": Function(lambda value: np.logical_not(np.isnan(value)), 1, "boolean"),
}

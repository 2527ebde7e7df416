"""Say how NumPy's functions depend on their operands' types. `FUNCTIONS` has their arithmetic."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.columns.functions import FUNCTIONS
from ort_treeop.columns.graph import Columns, apply, where
from ort_treeop.columns.types import FLOAT32, NULLABLE_BOOL, Choice, TypeOf

_UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
_SIGNED = ("int8", "int16", "int32", "int64")
_TRUTHS = ("bool", NULLABLE_BOOL)
_OVERFLOWING = (*_SIGNED[:3], *_UNSIGNED)
NO_FLOATS = (*_SIGNED, *_UNSIGNED, *_TRUTHS, "float16")
"""The types of array that would change a value that is put in, in a way that we do not repeat."""

Compute = Callable[..., Any]


class Call(NamedTuple):
    compute: Compute
    gives: str = "same"
    """Its operands' type (`same`); a `float`; `truth`; or `logic`: truth, except on integers."""
    rounds: bool = True
    """Its values depend on whether it computes in float32 or in float64."""
    others: Sequence[tuple[tuple[str, ...], Compute]] = ()
    """Pairs of some result types, and the function that replaces `compute` for those."""
    refused_for: tuple[str, ...] = ()
    is_exact: bool = True

    def choice(self, step: str, type_of: TypeOf) -> Choice:
        """Give the choice of its precision, for a result of this type."""
        handled = [name for names, _ in self.others for name in names]
        refused = (*self.refused_for, *["float16"] * ("float16" not in handled))
        if not self.is_exact:
            return Choice(step, type_of, (), (*refused, FLOAT32))
        return Choice(step, type_of, (FLOAT32,) * self.rounds, refused)


def _call(function: str, gives: str = "same", **traits: Any) -> Call:
    is_exact = FUNCTIONS[function].is_exact
    compute = functools.partial(apply, function)
    return Call(compute, gives if is_exact else "float", is_exact=is_exact, **traits)


def _keeping_missing(compute: Compute) -> Compute:
    def keeping(*values: Any) -> Columns:
        missing = [np.isnan(each) for each in values if isinstance(each, Columns)]
        return where(functools.reduce(np.logical_or, missing), np.nan, compute(*values))

    return keeping


def _test(function: str) -> Call:
    call = _call(function, "truth")
    return call._replace(others=[((NULLABLE_BOOL,), _keeping_missing(call.compute))])


def _logic(name: str) -> Call:
    decisive = int(name == "or")

    def compute(*values: Any) -> Columns:
        return apply(f"logical_{name}", *(abs(each) > 0 for each in values))

    def with_missing(*values: Any) -> Columns:
        """Let one decisive operand settle the result, even if the other is missing."""
        is_settled = np.logical_or(*(np.equal(each, decisive) for each in values))
        return where(is_settled, decisive, _keeping_missing(compute)(*values))

    of_integers = _keeping_missing(
        lambda *values: apply(f"bitwise_{name}", *values).cast("float64")
    )
    others = [((NULLABLE_BOOL,), with_missing), ((*_SIGNED, *_UNSIGNED), of_integers)]
    return Call(compute, "logic", False, others)


def _truncated(x: Columns) -> Columns:
    return where(x < 0, np.ceil(x), np.floor(x))


def _wraps(rest: Columns, divisor: Any) -> Any:
    """Say where C's remainder has another sign than the divisor, which NumPy's never has."""
    return np.sign(divisor) * rest < 0


def _remainder(x: Any, divisor: Any) -> Columns:
    rest = apply("fmod", x, divisor)
    # Even a remainder of zero has the divisor's sign, which a later division shows.
    return abs(where(_wraps(rest, divisor), rest + divisor, rest)) * np.sign(divisor)


def _floor_divide(x: Any, divisor: Any) -> Columns:
    """Divide as NumPy does, which is not always the floor of the rounded quotient."""
    rest = apply("fmod", x, divisor)
    quotient = (x - rest) / divisor
    quotient = where(_wraps(rest, divisor), quotient - 1, quotient)
    whole = np.floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    is_column = isinstance(divisor, Columns)
    return where(np.equal(divisor, 0), x / divisor, whole) if is_column else whole


def by_column(call: Call) -> Call:
    """Give `%` or `//` by a column. A result that stays an integer is 0 where the divisor is."""

    def of_integers(x: Any, divisor: Any) -> Columns:
        return where(np.equal(divisor, 0), 0, call.compute(x, divisor))

    return call._replace(others=[((*_SIGNED, *_UNSIGNED), of_integers)])


def rounding(decimals: int) -> Call:
    """Give `numpy.round`, which scales by a power of ten, and leaves integers as they are."""
    scale = float(10 ** abs(decimals))
    if decimals < 0:
        return Call(lambda x: np.rint(x / scale) * scale, refused_for=_OVERFLOWING)
    kept = [((*_SIGNED, *_UNSIGNED, *_TRUTHS), lambda x: x)]
    return Call(lambda x: np.rint(x * scale) / scale, others=kept)


def _sum(skips: bool, *values: Any) -> Any:
    return functools.reduce(np.add, (FILL.compute(x, 0) if skips else x for x in values))


def _mean(skips: bool, *values: Any) -> Any:
    given = (where(np.isnan(x), 0, 1).cast("float32") for x in values)
    return _sum(skips, *values) / (_sum(False, *given) if skips else len(values))


def _extreme(function: np.ufunc, skips: bool, *values: Any) -> Any:
    def skipping(a: Columns, b: Columns) -> Columns:
        return function(FILL.compute(a, b), FILL.compute(b, a))

    return functools.reduce(skipping if skips else function, values)


REDUCTIONS: dict[str, Compute] = {
    "sum": _sum,
    "mean": _mean,
    "min": functools.partial(_extreme, np.minimum),
    "max": functools.partial(_extreme, np.maximum),
}
"""Each takes whether to skip missing values, and the columns."""
_EITHER = _keeping_missing(lambda left, right: np.sign(left + right))
CALLS: dict[str, Call] = {
    "add": _call("add", refused_for=_OVERFLOWING, others=[(_TRUTHS, _EITHER)]),
    **{n: _call(n, refused_for=_OVERFLOWING) for n in ("subtract", "multiply", "square")},
    "negative": _call("negative", rounds=False, refused_for=(*_UNSIGNED, *_TRUTHS)),
    "divide": _call("divide", "float"),
    "sqrt": _call(
        "sqrt", "float", others=[(("float16",), lambda x: apply("to_float16", np.sqrt(x)))]
    ),
    **{name: _call(name, rounds=False) for name in ("absolute", "floor", "ceil", "rint")},
    **{name: _call(name) for name in ("minimum", "maximum")},
    **{name: _call(name) for name in ("exp", "expm1", "log", "log1p", "log2", "log10", "power")},
    **{name: _test(name) for name in ("less", "less_equal", "greater", "greater_equal")},
    **{name: _test(name) for name in ("equal", "not_equal", "isnan")},
    "tanh": _call("tanh"),
    "remainder": Call(_remainder),
    "floor_divide": Call(_floor_divide),
    "trunc": Call(_truncated, rounds=False),
    "sign": Call(_keeping_missing(np.sign), rounds=False),
    "bitwise_and": _logic("and"),
    "bitwise_or": _logic("or"),
    "invert": Call(lambda x: 1 - x, "logic", False, [(_SIGNED, lambda x: -1 - x)], _UNSIGNED),
}
"""By the name of NumPy's ufunc."""
WHERE = Call(lambda test, if_true, if_false: where(test > 0, if_true, if_false))
CASTS = {
    **{name: Call(lambda x: x, rounds=False) for name in ("bool", *_OVERFLOWING)},
    "int64": Call(_truncated, rounds=False),
    "float64": Call(lambda x: x.cast("float64"), "float", rounds=False),
    "float32": Call(lambda x: apply("to_float32", x), "float", rounds=False),
}
"""By the name of the type. Only truth values are cast to the small integers, which could wrap."""
FILL = Call(lambda x, value: where(np.isnan(x), value, x))

"""Find the type that a function gives, by calling it on small columns of the user's own library."""

import functools
import importlib.util
import operator
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError

Container = Literal[
    "array", "sparse", "pandas", "extension", "pandas_arrow", "polars", "columnar", "untyped"
]
PANDAS_EXTENSIONS = frozenset(["extension", "pandas_arrow"])
COLUMNAR = frozenset(["polars", "columnar"])
NULLABLE = PANDAS_EXTENSIONS | COLUMNAR
RECIPROCALS = "reciprocals"
"""A library's way to divide by a constant, if not by `quotients`."""
OWN_REMAINDERS = "another way than NumPy's `%` and `//`"
OWN_ARITHMETIC = "another way than NumPy"


class ColumnType(NamedTuple):
    dtype: np.dtype
    """As NumPy would hold the values: `object` for text."""
    categories: tuple[Any, ...] | None = None
    """The categories in their declared order, if the column has a category type."""
    container: Container = "array"
    """An `array`; a `sparse` matrix; a `pandas` column of a NumPy type, of an Arrow type
    (`pandas_arrow`) or of any other (`extension`); `polars`; Arrow (`columnar`); or CSV, JSON and
    records, which are `untyped`."""


def _as_series(column: Any) -> Any:
    return _held(column, "pandas") if isinstance(column, np.ndarray) else column


def _cast(dtype: str, column: Any) -> Any:
    return _held(np.zeros(4, dtype), "array" if isinstance(column, np.ndarray) else "pandas")


def _of_row(method: str, *columns: Any) -> Any:
    return getattr(np.column_stack(columns), method)(axis=1)


# Users write these as operators and methods, which a library may type otherwise than the ufuncs.
_SPELLINGS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "invert": operator.invert,
    "where": np.where,
    "clip_below": lambda column, bound: column.clip(bound, None),
    "clip_above": lambda column, bound: column.clip(None, bound),
    "fillna": lambda column, value: column.fillna(value),
    "remainder": operator.mod,
    "round": lambda column: column.round(),
    **{f"row_{name}": functools.partial(_of_row, name) for name in ("sum", "mean", "min", "max")},
    "floor_divide": operator.floordiv,
    "keep_where": lambda test, column, other: _as_series(column).where(np.asarray(test), other),
    "replace_where": lambda test, other, column: _as_series(column).mask(np.asarray(test), other),
    **{
        f"as_{name}": functools.partial(_cast, name)
        for name in (
            "float32",
            "float64",
            *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
        )
    },
}
_CONSTANT = "="


def spell_constant(value: Any) -> str:
    """Write a number with its type, as in `=np.float64:0.37`."""
    if isinstance(value, np.generic):
        return f"{_CONSTANT}np.{value.dtype.name}:{float(value)}"
    kind = bool if isinstance(value, bool) else int if isinstance(value, int) else float
    return f"{_CONSTANT}{kind.__name__}:{float(value)}"


def is_constant(operand: Any) -> bool:
    return isinstance(operand, str) and operand.startswith(_CONSTANT)


@functools.lru_cache(4096)
def way_of(question: str, *operands: ColumnType | str) -> str:
    """Say how a column's library `compares` it with a constant, `divides` or `takes remainders`.

    Or say whether it `computes` floats with NumPy at all.
    """
    column = next(each for each in operands if isinstance(each, ColumnType))
    if question == "computes":
        is_own = column.dtype.kind == "f" and column.container in (*PANDAS_EXTENSIONS, "polars")
        return OWN_ARITHMETIC if is_own else "numpy"
    constant = _constant(next(each for each in operands if isinstance(each, str)))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if question == "compares":
            if column.dtype != np.float32:
                return "float64"
            rounded = _held(np.array([constant], np.float32), column.container)
            given = [constant if isinstance(each, str) else rounded for each in operands]
            return "float32" if np.asarray(operator.eq(*given)).all() else "float64"
        if question == "takes remainders":
            return "remainders" if _has_numpys_remainders(column, constant) else OWN_REMAINDERS
        if question != "divides":
            raise ValueError(f"the question {question!r} is unknown")
        values = np.arange(1, 128).astype(column.dtype if column.dtype.kind in "iuf" else float)
        found = _held(values, column.container) / constant
        dtype = _type_of(found).dtype
        quotients = values.astype(dtype) / dtype.type(constant)
        return "quotients" if (np.asarray(found, dtype) == quotients).all() else RECIPROCALS


@functools.lru_cache(4096)
def result_type(name: str, *operands: ColumnType | str) -> ColumnType:
    """Give the type of a call on columns and spelled constants.

    A boolean result is of a nullable container only if a missing value stays missing in it.
    """
    function = _SPELLINGS.get(name) or getattr(np, name)
    if name not in _SPELLINGS and not isinstance(function, np.ufunc):
        raise ValueError(f"the function {name!r} is unknown")
    for has_missing in (True, False):
        given = [
            _constant(each) if isinstance(each, str) else _sample(each, has_missing)
            for each in operands
        ]
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                return _type_of(function(*given))
        except Exception:  # Each library has errors of its own.
            continue
    # The Pipeline would fail on such columns, so any type will do. NumPy's is the least surprise.
    dtypes = [each.dtype for each in operands if isinstance(each, ColumnType)]
    is_float32 = np.result_type(*dtypes) == np.float32
    return ColumnType(np.dtype(np.float32 if is_float32 else np.float64))


def _has_numpys_remainders(column: ColumnType, divisor: Any) -> bool:
    if column.container not in ("polars", "pandas_arrow") or column.dtype.kind not in "iuf":
        return True
    values = np.arange(-127, 128) * divisor
    values = np.concatenate([values, values / 7, values * 1e9 / 7]).astype(column.dtype)
    held = _held(values, column.container)
    try:
        return all(
            np.array_equal(np.asarray(divide(held, divisor)), divide(values, divisor))
            for divide in (operator.mod, operator.floordiv)
        )
    except NotImplementedError:
        return False


def _constant(spelled: str) -> Any:
    kind, _, text = spelled.removeprefix(_CONSTANT).partition(":")
    if kind.startswith("np."):
        return np.dtype(kind.removeprefix("np.")).type(float(text))
    return {"bool": bool, "int": int, "float": float}[kind](float(text))


def _sample(kind: ColumnType, has_missing: bool) -> Any:
    """Make a small column of this type, with extreme and missing values.

    pandas widens a column only if `clip` or `fillna` changes it, so these values do change.
    """
    dtype = kind.dtype if kind.dtype.kind in "biuf" else np.dtype(np.float64)
    values = np.array([-np.inf, np.inf, np.nan, np.nan] if dtype.kind == "f" else [0, 1] * 2, dtype)
    column = _held(np.nan_to_num(values) if kind.container in NULLABLE else values, kind.container)
    if not has_missing or kind.container not in (*PANDAS_EXTENSIONS, "polars"):
        return column
    return (
        column.scatter([2, 3], None)
        if kind.container == "polars"
        else column.mask(column.index > 1)
    )


def _held(values: NDArray[Any], container: Container) -> Any:
    """Put the values in a column of the container's library. pandas stands in for Arrow."""
    if container in ("array", "sparse", "untyped"):
        return values
    name = "polars" if container == "polars" else "pandas"
    if not importlib.util.find_spec(name):
        if name == "pandas" and values.dtype != np.float32:  # Only there does it differ from NumPy.
            return values
        raise TreeOpError(f"a step computes as {name} does on such columns: install {name}")
    library = importlib.import_module(name)
    if container not in PANDAS_EXTENSIONS:
        return library.Series(values)
    column = library.Series(library.array(values))
    return column if container == "extension" else column.astype(f"{values.dtype.name}[pyarrow]")


def _type_of(result: Any) -> ColumnType:
    library = type(result).__module__.partition(".")[0]
    container: Container = "array"
    if library == "polars":
        dtype, container, has_missing = result[:0].to_numpy().dtype, "polars", result.has_nulls()
    elif library == "pandas":
        dtype = getattr(result.dtype, "numpy_dtype", result.dtype)
        container, has_missing = "pandas", result.isna().any()
        if not isinstance(result.dtype, np.dtype):
            container = "pandas_arrow" if hasattr(result.dtype, "pyarrow_dtype") else "extension"
    else:
        dtype, has_missing = result.dtype, False
    if dtype.kind == "b" and container in NULLABLE and not has_missing:
        container = "array" if container == "polars" else "pandas"
    return ColumnType(dtype if dtype.kind in "biuf" else np.dtype(np.float64), None, container)

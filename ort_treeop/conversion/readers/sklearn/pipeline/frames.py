"""Stand in for a pandas frame or a NumPy matrix, as a list of the stand-ins of its columns."""

import copy
import functools
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ort_treeop.categories.times import TIME_TYPES
from ort_treeop.columns.types import is_fixed
from ort_treeop.conversion.model import NoExampleError
from ort_treeop.conversion.readers.sklearn.fitted import plain
from ort_treeop.conversion.readers.sklearn.pipeline import branches
from ort_treeop.conversion.readers.sklearn.pipeline.dates import TracedTime
from ort_treeop.conversion.readers.sklearn.pipeline.labels import first_given
from ort_treeop.conversion.readers.sklearn.pipeline.numpy_calls import REDUCTIONS, Call
from ort_treeop.conversion.readers.sklearn.pipeline.stand_in import ROWS, StandIn, is_all
from ort_treeop.conversion.readers.sklearn.pipeline.tracing import Traced, require_numpys_arithmetic
from ort_treeop.errors import TreeOpError

_SOME_ROWS = "it selects rows, where only columns can be selected"
_LONGEST_PLAIN_SUM = 7
"""NumPy adds more numbers than this in an order that depends on the batch's size and layout."""


class TracedTable(StandIn):
    """This has what frames and matrices share: operations that apply to each column."""

    ndim = 2
    _parts: list[Any]

    @property
    def shape(self) -> tuple[Any, int]:
        return ROWS, len(self._parts)

    def parts(self) -> list[Any]:
        return list(self._parts)

    def like(self, parts: Iterable[Any]) -> Self:
        raise NotImplementedError

    def spread(self, operand: Any) -> list[Any]:
        """Give an operand's share for each column."""
        raise NotImplementedError

    def each(self, function: Callable[..., Any], *operands: Any) -> Self:
        shares = zip(*map(self.spread, operands), strict=True)
        return self.like(function(*share) for share in shares)

    def copy(self, deep: bool = True) -> Self:
        return self.like(map(copy.copy, self._parts))

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        (target,) = options.pop("out", [None])
        if method != "__call__" or ufunc.signature or options:
            raise TreeOpError(
                f"NumPy's {ufunc.__name__} converts only as a plain, elementwise call"
            )
        result = widest(operands).each(ufunc, *operands)
        if target is None:
            return result
        target.take_over(result)
        return target

    def take_over(self, result: Any) -> None:
        raise NotImplementedError

    def clip(self, lower: Any = None, upper: Any = None, axis: Any = 1) -> Self:
        if axis not in (1, "columns"):
            raise TreeOpError("clip converts with a bound for each column, not for each row")
        shares = [self._parts]
        for bound in (lower, upper):
            spread = self.spread(bound)
            is_listed = not isinstance(bound, StandIn) and np.ndim(bound)
            shares.append(list(np.ravel(bound)) if is_listed else spread)
        return self.like(part.clip(*bounds) for part, *bounds in zip(*shares, strict=True))

    def round(self, decimals: int = 0) -> Self:
        return self.each(lambda part: part.round(decimals), self)

    def reduced(self, name: str, axis: Any = None, skipna: bool | None = None) -> Any:
        """Record the `sum`, `mean`, `min` or `max` of each row. A frame skips missing values."""
        if axis not in (1, -1, "columns"):
            raise TreeOpError(f"`{name}` reads other rows: compute it in fit, or pass axis=1")
        skips = isinstance(self, TracedFrame) if skipna is None else skipna
        parts, is_exact = TracedArray.of(self._parts, "array").parts(), True
        if name in ("sum", "mean"):
            require_numpys_arithmetic(self._parts)
            types = [each.column.type for each in self._parts]
            are_whole = parts[0].is_truth or all(is_fixed(t) and "int" in str(t) for t in types)
            is_exact = are_whole or len(parts) <= _LONGEST_PLAIN_SUM
        call = Call(functools.partial(REDUCTIONS[name], skips), is_exact=is_exact)
        result = parts[0].record(name, call, parts, f"row_{name}")
        result.is_truth = parts[0].is_truth and name in ("min", "max")
        return result

    sum = functools.partialmethod(reduced, "sum")
    mean = functools.partialmethod(reduced, "mean")
    min = functools.partialmethod(reduced, "min")
    max = functools.partialmethod(reduced, "max")

    def any(self, axis: Any = None) -> Any:
        return self._truths().reduced("max", axis)

    def all(self, axis: Any = None) -> Any:
        return self._truths().reduced("min", axis)

    def _truths(self) -> Self:
        if not all(each.is_truth for each in self._parts):
            raise TreeOpError("any and all convert on comparisons, as in (X > 0).any(axis=1)")
        return self

    def _constants(self, operand: Any) -> list[Any]:
        """Spread a number, or a list of one for each column, which keeps its own type."""
        if isinstance(operand, StandIn):
            raise TreeOpError("a table and this operand would be matched across rows")
        if not np.ndim(operand):
            return [operand] * len(self._parts)
        if np.shape(operand) not in ((len(self._parts),), (1, len(self._parts))):
            raise TreeOpError(f"a constant of the shape {np.shape(operand)} does not fit one row")
        return [constant(self._parts, each) for each in np.ravel(operand)]


class TracedArray(TracedTable):
    """Its slices share their columns' stand-ins with it, as NumPy's views share memory."""

    def __init__(self, parts: Iterable[Traced]) -> None:
        self._parts = list(parts)

    @classmethod
    def of(cls, parts: Sequence[Any], reading: Any = "numbers") -> "TracedArray":
        """Join columns, which then have their common type."""
        if not parts or not all(isinstance(each, Traced) for each in parts):
            raise TreeOpError("an array can be made only of columns of numbers or categories")
        typing, types = parts[0].trace.typing, [each.column.type for each in parts]
        if reading == "numbers":
            types = [typing.common("array", [each]) for each in types]
        shared, is_truth = typing.common(reading, types), all(each.is_truth for each in parts)
        columns = (each.column._replace(held_as=shared) for each in parts)
        return cls(Traced(parts[0].trace, each, is_truth, is_in_array=True) for each in columns)

    def like(self, parts: Iterable[Any]) -> Any:
        return TracedArray.of(list(parts))

    def spread(self, operand: Any) -> list[Any]:
        if not isinstance(operand, TracedTable):
            return self._constants(operand)
        return operand.parts() * (len(self._parts) if operand.shape[1] == 1 else 1)

    def take_over(self, result: Any) -> None:
        self[:, :] = result

    def astype(self, dtype: Any) -> "TracedArray":
        return self.like(each.astype(dtype) for each in self._parts)

    def ravel(self) -> Traced:
        if len(self._parts) != 1:
            raise TreeOpError("only an array of one column can be flattened")
        return self._parts[0]

    def __getitem__(self, key: Any) -> Any:
        if not (isinstance(key, tuple) and len(key) == 2 and is_all(key[0])):
            raise TreeOpError(_SOME_ROWS)
        places = np.arange(len(self._parts))[key[1]]
        if not places.ndim:
            return self._parts[places]
        view = TracedArray(self._parts[n] for n in places)
        return view if isinstance(key[1], slice) else view.copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, TracedArray):
            self[:, :] = np.where(key, _one_number(value), self)
            return
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if not is_all(rows):
            raise TreeOpError(_SOME_ROWS)
        places = np.arange(len(self._parts))[columns]
        view = TracedArray(self._parts[n] for n in places.ravel())
        values = [copy.copy(each) for each in (view.spread(value) if places.ndim else [value])]
        for part, each in zip(view.parts(), values, strict=True):
            part.take_over(each if isinstance(each, Traced) else constant([part], each))


class TracedFrame(TracedTable):
    """A column that is taken from it is a copy, as in pandas 3."""

    index = ROWS

    def __init__(self, named: Iterable[tuple[Any, Any]] = ()) -> None:
        pairs = list(named)
        self._names = [name for name, _ in pairs]
        if len(set(self._names)) < len(pairs):
            raise TreeOpError("two columns of a frame have the same name")
        given = [part for _, part in pairs]
        self._parts = [_as_column(given, *pair) for pair in pairs]

    @property
    def columns(self) -> Any:
        import pandas as pd

        return pd.Index(self._names)

    @columns.setter
    def columns(self, names: Iterable[Any]) -> None:
        self.take_over(TracedFrame(zip(names, self._parts, strict=True)))

    @property
    def loc(self) -> "_Indexer":
        return _Indexer(self, "loc")

    @property
    def iloc(self) -> "_Indexer":
        return _Indexer(self, "iloc")

    @property
    def values(self) -> TracedArray:
        return self.to_numpy()

    def to_numpy(self, dtype: Any = None) -> TracedArray:
        return TracedArray.of((self if dtype is None else self.astype(dtype)).parts(), "array")

    def items(self) -> list[tuple[Any, Any]]:
        return [(name, self[name]) for name in self._names]

    def like(self, parts: Iterable[Any]) -> Any:
        return TracedFrame(zip(self._names, parts, strict=True))

    def spread(self, operand: Any) -> list[Any]:
        is_named = isinstance(operand, TracedFrame) or _is_series(operand)
        if is_named and [name for name, _ in operand.items()] != self._names:
            raise TreeOpError("both operands must have the same columns, in the same order")
        return operand.parts() if isinstance(operand, TracedTable) else self._constants(operand)

    def take_over(self, result: Any) -> None:
        vars(self).update(vars(result))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return iter(list(self._names))

    def __contains__(self, name: Any) -> bool:  # type: ignore[override]
        return name in self._names

    def __getattr__(self, name: str) -> Any:
        import pandas as pd

        is_column = name in vars(self).get("_names", ()) and not hasattr(pd.DataFrame, name)
        return self[name] if is_column else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("_names", "_parts", "columns"):
            super().__setattr__(name, value)
        elif name in self._names:
            self[name] = value
        elif (name, type(value)) != ("index", type(ROWS)):
            raise TreeOpError(f"setting `{name}` does not convert")

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, StandIn | slice):
            raise TreeOpError(_SOME_ROWS)
        if np.ndim(key):
            return TracedFrame((name, self[name]) for name in key)
        if key not in self._names:
            raise TreeOpError(f"it asks for {key!r}, but X has {self._names[:40]}")
        return _as_column((), key, self._parts[self._names.index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, StandIn | slice):
            raise TreeOpError(_SOME_ROWS)
        names = list(key) if np.ndim(key) else [key]
        values = value.parts() if isinstance(value, TracedTable) else [value] * len(names)
        self.take_over(
            TracedFrame((dict(self.items()) | dict(zip(names, values, strict=True))).items())
        )

    def __delitem__(self, name: Any) -> None:
        self.drop(columns=name, inplace=True)

    def pop(self, name: Any) -> Any:
        part = self[name]
        del self[name]
        return part

    def assign(self, **new: Any) -> "TracedFrame":
        result = self.copy()
        for name, value in new.items():
            result[name] = value(result) if callable(value) else value
        return result

    def pipe(self, function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
        return function(self, *operands, **options)

    def drop(self, labels: Any = None, *, inplace: bool = False, **options: Any) -> Any:
        if "index" in options or (labels is not None and options.get("axis") not in (1, "columns")):
            raise TreeOpError(_SOME_ROWS)
        return self._result(self[self._empty().drop(labels, **options).columns], inplace)

    def rename(self, *, columns: Any, inplace: bool = False) -> Any:
        names = self._empty().rename(columns=columns).columns
        return self._result(TracedFrame(zip(names, self._parts, strict=True)), inplace)

    def fillna(self, value: Any, *, inplace: bool = False) -> Any:
        return self._result(self._by_name("fillna", value), inplace)

    def astype(self, dtype: Any) -> "TracedFrame":
        return self._by_name("astype", dtype)

    def isna(self) -> "TracedFrame":
        return self.each(operator.methodcaller("isna"), self)

    def notna(self) -> "TracedFrame":
        return ~self.isna()

    def select_dtypes(self, include: Any = None, exclude: Any = None) -> "TracedFrame":
        import pandas as pd

        samples = pd.DataFrame({name: [sample(part)] for name, part in self.items()})
        return self[samples.select_dtypes(include, exclude).columns]

    def reindex(self, *, columns: Any, fill_value: Any = np.nan) -> "TracedFrame":
        own = dict(self.items())
        return TracedFrame((name, own.get(name, fill_value)) for name in columns)

    def count(self, axis: Any = None) -> Any:
        return self.notna().sum(axis)

    def isin(self, values: Any) -> "TracedFrame":
        if isinstance(values, Mapping) or _is_series(values):
            raise TreeOpError("a frame's isin converts with a list")
        return self.each(lambda part: part.isin(values), self)

    def replace(self, to_replace: Any, value: Any = None, *, inplace: bool = False) -> Any:
        if isinstance(to_replace, Mapping) and not to_replace.keys().isdisjoint(self._names):
            raise TreeOpError("replace converts for all columns alike, or for one column")
        return self._result(self.each(lambda part: part.replace(to_replace, value), self), inplace)

    def map(self, func: Any) -> "TracedFrame":
        return self.each(lambda part: part.map(func), self)

    def apply(self, func: Any, axis: Any = 0, args: Sequence[Any] = (), **options: Any) -> Any:
        function = branches.with_operands(func, args, options)
        if axis not in (1, "columns"):
            return self.each(function, self)
        numbers = [each for each in self._parts if isinstance(each, Traced)]
        (origin, *_) = TracedArray.of(numbers, "array").parts()
        # A row has its columns' common type. Beside a date, that is Python's own numbers.
        type_of = origin.column.type if len(numbers) == len(self._parts) else "float64"
        cells = {name: branches.as_cell(part, type_of) for name, part in self.items()}
        return branches.on_each_row(function, branches.Row(cells), origin)

    def abs(self) -> "TracedFrame":
        return abs(self)

    isnull, notnull = isna, notna

    def where(self, cond: Any, other: Any = np.nan) -> "TracedFrame":
        return self.each(Traced.where, self, cond, other)

    def mask(self, cond: Any, other: Any = np.nan) -> "TracedFrame":
        return self.each(Traced.mask, self, cond, other)

    def _by_name(self, method: str, given: Any) -> "TracedFrame":
        if _is_series(given):
            given = dict(zip(given.index, plain(given), strict=True))
        elif not isinstance(given, Mapping):
            given = dict(zip(self._names, self.spread(given), strict=True))
        return self.like(
            getattr(part, method)(given[name]) if name in given else part
            for name, part in self.items()
        )

    def _empty(self) -> Any:
        """Give a real frame without rows, on which pandas works out the columns' names."""
        import pandas as pd

        return pd.DataFrame(columns=self._names)

    def _result(self, result: "TracedFrame", inplace: bool) -> Any:
        return self.take_over(result) if inplace else result


class _Indexer:
    """This is a frame's `loc` or `iloc`."""

    def __init__(self, frame: TracedFrame, kind: str) -> None:
        self._frame, self._kind = frame, kind

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and isinstance(key[0], Traced) and isinstance(key[1], str):
            return _Masked(self._frame[key[1]], key[0])
        if not (isinstance(key, tuple) and is_all(key[0])):
            raise TreeOpError(f"{_SOME_ROWS}: use where")
        return self._frame[getattr(self._frame.columns.to_series(), self._kind)[key[1]]]

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, name = key if isinstance(key, tuple) else (key, None)
        if self._kind != "loc" or not isinstance(name, str):
            raise TreeOpError("only loc[condition, name] and frame[name] can be assigned to")
        if is_all(rows) and name not in self._frame:
            self._frame[name] = value
        elif isinstance(rows, Traced) and rows.is_truth:
            old = self._frame[name] if name in self._frame else rows.constant(np.nan)
            self._frame[name] = old.replaced_where(rows, _Masked.opened(value, rows))
        else:
            raise TreeOpError("loc sets values only under a condition: assign to frame[name]")


class _Masked(StandIn):
    """This is `loc[condition, name]`, which may only be assigned under the same condition."""

    def __init__(self, whole: Any, condition: Traced) -> None:
        self._whole, self._condition = whole, condition

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        options.pop("out", None)
        given = (self.opened(each, self._condition) for each in operands)
        return _Masked(getattr(ufunc, method)(*given, **options), self._condition)

    @staticmethod
    def opened(value: Any, condition: Traced) -> Any:
        if not isinstance(value, _Masked):
            return value
        if value._condition.column != condition.column:
            raise TreeOpError("loc converts under one condition: keep it in a variable")
        return value._whole


def sample(part: Any) -> Any:
    """Give a value of a column's type."""
    if isinstance(part, TracedTime):
        return np.zeros((), TIME_TYPES[part.kind])[()]
    if part.column.fills or part.column.source is None:
        return "" if part.column.fills else False if part.is_truth else 0.0
    if not (shown := part.trace.inputs.shown(part.column)):
        raise NoExampleError("it asks for the columns' types: pass some rows as example=")
    return np.nan if (first := first_given(shown)) is None else first


def widest(operands: Iterable[Any]) -> TracedTable:
    """Give the operand whose columns the result has."""
    tables = [each for each in operands if isinstance(each, TracedTable)]
    return max(tables, key=lambda each: (isinstance(each, TracedFrame), each.shape[1]))


def constant(beside: Iterable[Any], value: Any) -> Traced:
    known = [each.origin if isinstance(each, TracedTime) else each for each in beside]
    origin = next((each for each in known if isinstance(each, Traced)), None)
    if origin is None:
        raise TreeOpError("a frame's first column must be computed from the rows")
    return origin.constant(_one_number(value))


def _one_number(value: Any) -> Any:
    if not isinstance(value, numbers.Real | np.bool_):
        raise TreeOpError(f"a {type(value).__name__} stands where a column or a number converts")
    return value


def _as_column(beside: Iterable[Any], name: Any, part: Any) -> Any:
    is_column = isinstance(part, Traced | TracedTime)
    column: Any = copy.copy(part) if is_column else constant(beside, part)
    column.name, column.is_in_array = name, False
    return column


def _is_series(operand: Any) -> bool:
    return type(operand).__name__ == "Series" and type(operand).__module__.startswith("pandas")

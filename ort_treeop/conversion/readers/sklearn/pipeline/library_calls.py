"""Record the functions of NumPy and pandas that are no ufuncs, when they are given stand-ins."""

import functools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.sklearn.pipeline import labels
from ort_treeop.conversion.readers.sklearn.pipeline.dates import TracedTime, parsed
from ort_treeop.conversion.readers.sklearn.pipeline.frames import (
    TracedArray,
    TracedFrame,
    TracedTable,
    sample,
    widest,
)
from ort_treeop.conversion.readers.sklearn.pipeline.numpy_calls import REDUCTIONS
from ort_treeop.conversion.readers.sklearn.pipeline.stand_in import ROWS, StandIn
from ort_treeop.conversion.readers.sklearn.pipeline.tracing import Traced, unknown_function
from ort_treeop.errors import TreeOpError

_ISO_FORMATS = (None, "ISO8601", "%Y-%m-%d", "%Y-%m-%d %H:%M:%S")
_ISO_SAMPLES = ("2024-01-31", "2024-01-31 14:30:00", "9999-12-31")


def call_numpy(function: Any, operands: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if function not in _DISPATCHED:
        raise unknown_function(function.__name__)
    return _DISPATCHED[function](*operands, **options)


def holds_stand_in(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(holds_stand_in, value.values() if isinstance(value, dict) else value))
    return isinstance(value, StandIn)


def column_stack(blocks: Sequence[Any]) -> TracedArray:
    arrays = map(_as_array, blocks)
    return TracedArray.of([part for each in arrays for part in _parts(each)])


def _parts(block: Any) -> list[Any]:
    return block.parts() if isinstance(block, TracedTable) else [block]


def _as_array(given: Any, dtype: Any = None) -> Any:
    if isinstance(given, TracedArray):
        return given if dtype is None else given.astype(dtype)
    if not isinstance(given, Traced | TracedFrame):
        raise TreeOpError("an array can be made of one table or column: use np.column_stack")
    return given.to_numpy(dtype)


def _joined(blocks: Sequence[Any], axis: int = 0) -> TracedArray:
    if axis not in (1, -1) or not all(isinstance(each, TracedTable) for each in blocks):
        raise TreeOpError("it joins rows, where only columns can be joined: use np.column_stack")
    return column_stack(blocks)


def _where(test: Any, if_true: Any, if_false: Any) -> Any:
    operands = (test, if_true, if_false)
    if any(isinstance(each, TracedTable) for each in operands):
        operands = tuple(_as_array(v) if isinstance(v, TracedTable) else v for v in operands)
        return widest(operands).each(_where, *operands)
    origin = next((each for each in operands if isinstance(each, Traced)), None)
    if origin is None:
        raise unknown_function("where")
    return origin.chosen(*operands)


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(test, choice, default)
    return default


def _clip(given: Any, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    if not isinstance(given, StandIn):
        raise unknown_function("clip of a constant")
    lower, upper = bounds.pop("min", a_min), bounds.pop("max", a_max)
    return given.clip(lower, upper, **bounds)


def _frame(data: Any = None, index: Any = ROWS, columns: Any = None) -> TracedFrame:
    _require_own_index(index)
    if isinstance(data, TracedArray):
        names = range(data.shape[1]) if columns is None else columns
        return TracedFrame(zip(names, data.parts(), strict=True))
    if isinstance(data, Traced):
        data = data.to_frame()
    frame = TracedFrame(() if data is None else data.items())
    return frame if columns is None else frame[list(columns)]


def _series(data: Any, index: Any = ROWS, name: Any = None) -> Any:
    _require_own_index(index)
    if not isinstance(data, Traced):
        raise TreeOpError("a Series can be made of one column")
    return data.rename(data.name if name is None else name)


def _require_own_index(index: Any) -> None:
    if index is not ROWS:
        raise TreeOpError("an index other than the rows' own would move values between rows")


def _concat(objs: Sequence[Any], axis: Any = 0) -> TracedFrame:
    if axis not in (1, "columns"):
        raise TreeOpError("it joins rows, where only columns can be joined: pass axis=1")
    frames = (each if isinstance(each, TracedFrame) else each.to_frame() for each in objs)
    return TracedFrame(pair for each in frames for pair in each.items())


class _Dummies(StandIn):
    """This is what `pandas.get_dummies` gives, whose columns only `reindex` settles."""

    def __init__(self, data: TracedFrame, columns: Any = None, dtype: Any = bool) -> None:
        texts = (name for name, part in data.items() if isinstance(sample(part), str))
        self._encoded = list(texts if columns is None else columns)
        self._data, self._dtype = data, dtype

    def __array_ufunc__(self, *_: Any, **__: Any) -> Any:
        raise TreeOpError("get_dummies converts only before reindex(columns=..., fill_value=0)")

    def reindex(self, *, columns: Any, fill_value: Any = None) -> TracedFrame:
        result = self._data.drop(columns=self._encoded)
        if fill_value != 0 or not all(
            isinstance(sample(self._data[n]), str) for n in self._encoded
        ):
            raise TreeOpError("get_dummies converts for text, and before reindex with fill_value=0")
        for name in (name for name in columns if name not in result):
            # Either `home` or `home_type` may be behind `home_type_flat`.
            owners = [each for each in self._encoded if name.startswith(f"{each}_")]
            if tests := [self._data[each].isin([name[len(each) + 1 :]]) for each in owners]:
                result[name] = functools.reduce(operator.or_, tests).astype(self._dtype)
        return result.reindex(columns=columns, fill_value=0)


def _to_datetime(column: Any, **options: Any) -> Any:
    if options.get("format") not in _ISO_FORMATS or options.keys() - {"format", "errors"}:
        raise TreeOpError("pd.to_datetime converts for ISO text only: parse other text beforehand")
    # Text that is no date is refused, but any ISO date is read, so pandas must not drop one.
    pandas = sys.modules["pandas"]
    for text in _ISO_SAMPLES if options.get("errors") == "coerce" else ():
        if pandas.to_datetime(pandas.Series([text]), **options).isna().all():
            raise TreeOpError(
                f"this pd.to_datetime makes the date {text} missing: leave out errors=, since "
                "Predictor refuses text that is no date in any case"
            )
    if not isinstance(column, Traced | TracedTime):
        raise TreeOpError("pd.to_datetime converts for one column")
    return parsed(column)


def _by_row(name: str, **options: Any) -> Callable[..., Any]:
    return lambda given, axis=None: given.reduced(name, axis, **options)


_DISPATCHED: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    np.column_stack: column_stack,
    np.concatenate: _joined,
    np.hstack: functools.partial(_joined, axis=1),
    **dict.fromkeys((np.round, np.around), lambda given, decimals=0: given.round(decimals)),
    **{getattr(np, name): _by_row(name) for name in REDUCTIONS},
    **{getattr(np, f"nan{name}"): _by_row(name, skipna=True) for name in REDUCTIONS},
    np.copy: lambda given: _as_array(given).copy(),
}
UNDISPATCHED: dict[str, dict[str, Any]] = {
    "numpy": {"asarray": _as_array, "array": lambda *a, **k: _as_array(*a, **k).copy()},
    "pandas": {
        "DataFrame": _frame,
        "Series": _series,
        "concat": _concat,
        "get_dummies": _Dummies,
        "cut": labels.cut,
        "to_datetime": _to_datetime,
        "to_numeric": lambda given, **options: given.to_numeric(**options),
        **dict.fromkeys(("isna", "isnull"), lambda given: given.isna()),
        **dict.fromkeys(("notna", "notnull"), lambda given: ~given.isna()),
    },
}
"""These do not hand their call to a stand-in, so the user's code is given ours in their place."""

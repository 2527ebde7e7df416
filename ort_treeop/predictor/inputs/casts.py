"""Bring one column to the type of a graph's input, or refuse the first value that would change."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.columns import CellError, Column, is_missing


def map_cells(column: Column, convert: Callable[[Any], Any], dtype: DTypeLike) -> NDArray[Any]:
    """Apply `convert` once to each distinct value that a row holds. A missing one is None."""
    values, codes = distinct_values(column)
    converted = np.zeros(len(values), dtype)
    refused = {}
    for code in np.flatnonzero(np.bincount(codes, minlength=len(values))):
        try:
            converted[code] = convert(None if is_missing(values[code]) else values[code])
        except TreeOpError as error:
            refused[code] = str(error)
    if refused:
        row = int(np.isin(codes, list(refused)).argmax())
        raise CellError(row, refused[codes[row]])
    return converted[codes]


def distinct_values(column: Column) -> tuple[list[Any], NDArray[np.intp]]:
    """The column's values as Python objects, and each row's position among them."""
    values, codes = column.values, column.codes
    if values.dtype.kind not in "biufO":
        raise CellError(0, f"its type, {values.dtype}, is neither real numbers nor text")
    if codes is not None:
        return [*values.tolist(), None], np.where(codes < 0, len(values), codes.astype(np.intp))
    if values.dtype.kind != "O":
        values, codes = np.unique(values, return_inverse=True)
        return values.tolist(), codes
    try:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in values], np.intp)
        return list(seen), codes
    except TypeError:  # A cell holds a list, say, which `convert` will refuse.
        return list(values), np.arange(len(values))


def as_float(value: Any) -> float:
    if value is None:
        return np.nan
    try:
        if not isinstance(value, np.complexfloating):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise TreeOpError(f"{value!r:.80} is not a number")


def as_text(value: Any) -> str:
    """Text as it is, and a whole number as its digits."""
    if isinstance(value, str):
        return value
    if value is None:
        raise TreeOpError("the value is missing, and the model takes no missing value here")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if not as_float(value).is_integer():
        raise TreeOpError(f"{value!r} is neither text nor a whole number")
    return str(int(value))


def cast_column(column: Column, dtype: np.dtype, may_round: bool) -> NDArray[Any]:
    if dtype.kind == "O":
        return map_cells(column, as_text, object)
    if column.values.dtype.kind not in "biuf":
        numbers = map_cells(column, as_float, np.float64)
        if dtype.kind != "f" and (np.abs(numbers) >= 2**53).any():
            numbers = map_cells(column, lambda value: _as_integer(value, dtype), dtype)
        return cast_numbers(numbers, dtype, may_round)
    return cast_numbers(column.numbers(), dtype, may_round)


def cast_numbers(numbers: NDArray[Any], dtype: np.dtype, may_round: bool) -> NDArray[Any]:
    """Cast a vector or a matrix. Only a float type may round, and only with `may_round`."""
    if numbers.dtype == dtype:
        return numbers
    if may_round and dtype.kind == "f":
        return numbers.astype(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        cast = numbers.astype(dtype)
    changed = cast != numbers
    if dtype.kind == "f":
        changed &= ~np.isnan(cast)
    if not changed.any():
        return cast
    place = tuple(map(int, np.argwhere(changed)[0]))
    reason = f"{numbers[place]} does not fit the model's {dtype} input"
    if dtype.kind == "f":
        reason += (
            ", and its trainer compares in float64, so rounding could change the prediction: "
            f"convert the model with the default dtype, or round the rows to {dtype} yourself"
        )
    raise CellError(place[0], reason, *place[1:])


def _as_integer(value: Any, dtype: np.dtype) -> int:
    text = as_text(value)
    if not text.removeprefix("-").isdecimal() or abs(int(text)) > np.iinfo(dtype).max:
        raise TreeOpError(f"{value!r} does not fit the model's {dtype} input")
    return int(text)

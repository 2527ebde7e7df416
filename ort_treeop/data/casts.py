"""Bring columns to the type of a graph's input, or refuse the first value that would change."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ort_treeop.categories import Codec
from ort_treeop.categories.times import TIME_TYPES, all_microseconds
from ort_treeop.categories.values import CELL_TYPES, as_float, as_text, is_missing
from ort_treeop.compiled import binding
from ort_treeop.data.cells import FEW_ROWS, CellError, Cells, as_objects, placing
from ort_treeop.data.layouts import encode_plain_cells
from ort_treeop.errors import TreeOpError

PLAIN_NUMBERS = frozenset([float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQefd")])
"""These types need no check before they are made floats."""


def map_cells(
    column: Cells,
    convert: Callable[[Any], Any],
    dtype: DTypeLike,
    check: Callable[[Any], Any] | None = None,
) -> NDArray[Any]:
    """Apply `convert` to each cell, or once to each distinct one where that is quicker.

    check: raises the refusal for a cell, if `convert` may fail on it in another way.
    """
    if column.values.dtype.kind not in "biufO":
        raise CellError(0, f"its type, {column.values.dtype}, is neither real numbers nor text")
    column = _with_codes(column)
    if column.codes is not None and len(column.codes) > max(FEW_ROWS, len(column.values)):
        values = column.values.tolist()
        # A refused value may be a category that no row has, so the rows are then tried one by one.
        with contextlib.suppress(ValueError, TypeError):
            missing = [column.missing] if column.codes.min() < 0 else []
            return np.fromiter(map(convert, values + missing), dtype).take(column.codes)
    cells = column.tolist()
    try:
        return np.fromiter(map(convert, cells), dtype, len(cells))
    except (ValueError, TypeError):
        for row, cell in enumerate(cells):
            try:
                (check or convert)(cell)
            except TreeOpError as error:
                raise CellError(row, str(error)) from None
        raise


def _with_codes(column: Cells) -> Cells:
    """Factorize a long column of numbers, so that each distinct one is converted only once."""
    values = column.values
    if column.codes is not None or len(values) <= FEW_ROWS or values.dtype.kind == "O":
        return column
    if values.dtype.kind == "i" and values.min() >= 0 and (top := values.max()) < len(values):
        is_present = np.bincount(values, minlength=int(top) + 1) > 0
        return Cells(np.flatnonzero(is_present), (is_present.cumsum() - 1).take(values))
    return Cells(*np.unique(values, return_inverse=True))


def number_or(none: str | float, value: Any) -> float:
    """Read a float for a trainer that does not take None as NaN.

    none: the number that None stands for, or "error" to refuse it.
    """
    if not is_missing(value) or isinstance(value, CELL_TYPES):
        return as_float(value)
    if isinstance(none, str):
        raise TreeOpError(f"the model's steps do not all take {value} as missing: use NaN")
    return none


def exact_float(value: Any) -> float:
    """Read a float, but refuse an integer that would be rounded."""
    number = as_float(value)
    if isinstance(value, int | np.integer) and int(value) != number:
        raise TreeOpError(
            f"a step computes with the integer {value} exactly, and the graph's float64 cannot "
            "hold it: use a coarser unit, such as microseconds, in training too"
        )
    return number


def encode_cells(column: Cells, codec: Codec) -> NDArray[np.float64]:
    """Return the code of each cell's category."""
    if column.values.dtype.kind in "mM" and codec.table.value_type in TIME_TYPES:
        with contextlib.suppress(TreeOpError):  # One at a time, the refusal gets its row.
            numbers = all_microseconds(column.values, codec.table.value_type)
            return column._replace(values=numbers).numbers()
        column = Cells(as_objects(column.tolist()))
    if codec.needs_whole_column and column.n_rows:
        try:
            codec = codec.for_column(column.values.tolist())
        except TreeOpError as error:
            raise CellError(0, str(error)) from None
    if (codes := encode_plain_cells(column, codec)) is not None:
        return codes
    return map_cells(column, codec.codes.get, np.float64, codec.encode)


def cast_column(column: Cells, dtype: np.dtype, may_round: bool) -> NDArray[Any]:
    """Cast one column to `dtype`, which is `object` for a text input."""
    if dtype.kind == "O":
        return map_cells(column, as_text, object)
    if column.values.dtype.kind in "biuf":
        return cast_numbers(column.numbers(), dtype, may_round)
    numbers = binding.plain_floats(column.values) if column.codes is None else None
    if numbers is None:
        numbers = map_cells(column, as_float, np.float64)
    if dtype.kind != "f" and (np.abs(numbers) >= 2**53).any():
        numbers = map_cells(column, lambda value: _as_integer(value, dtype), dtype)
    return cast_numbers(numbers, dtype, may_round)


def cast_block(cells: NDArray[Any], dtype: np.dtype, may_round: bool) -> NDArray[Any]:
    """Cast a matrix of numbers or objects to a float type."""
    numbers = binding.plain_floats(cells) if cells.dtype.kind == "O" else cells
    if numbers is None:
        numbers = np.empty(cells.shape)
        for place, values in enumerate(cells.T):
            with placing(place):
                numbers[:, place] = cast_column(Cells(values), numbers.dtype, may_round)
    return cast_numbers(numbers, dtype, may_round)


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
